#pragma once

#include <chrono>
#include <deque>

#include "sensor/ebpf/module_copy.h"
#include "sensor/ebpf/probes.h"

namespace cuwarden {

// Reads the probes' ring buffer. libbpf's reader frees each record at once, which would cost a copy
// of every module; this one frees records when nothing points into them. For one thread.
class Ring {
 public:
  static Result<std::unique_ptr<Ring>> open(Probes& probes);
  ~Ring();

  std::optional<Bytes> next();
  // Whether the last call of `next` gave a record.
  bool has_more() const { return has_more_; }
  // Keeps the last record and all later ones for as long as `copy` lives in the ring.
  void pin(const std::shared_ptr<ModuleCopy>& copy);
  void free_what_is_done();

  // Returns when there may be more to read or to free, or after `limit`.
  void wait(std::chrono::milliseconds limit);

 private:
  using Clock = std::chrono::steady_clock;
  struct Pin {
    uint64_t position;
    std::weak_ptr<ModuleCopy> copy;
  };

  explicit Ring(cw_shared& shared) : shared_(shared), size_(shared.capacity) {}

  size_t mapped_size() const;
  uint64_t written() const;

  cw_shared& shared_;
  const uint64_t size_;
  unsigned long* freed_ = nullptr;
  char* mapping_ = nullptr;
  FileDescriptor wakeups_;
  bool has_more_ = false;
  bool is_moving_ = false;
  uint64_t last_record_ = 0;
  uint64_t read_ = 0;
  uint64_t read_at_last_wait_ = 0;
  Clock::time_point last_activity_;
  std::deque<Pin> pins_;
};

}  // namespace cuwarden

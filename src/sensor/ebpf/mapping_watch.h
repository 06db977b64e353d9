#pragma once

#include <poll.h>

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "base/file.h"
#include "sensor/ebpf/fork_history.h"
#include "sensor/ebpf/probes.h"

namespace cuwarden {

// A process has mapped a file for execution.
struct MappingEvent {
  pid_t pid = 0;
  uint64_t address = 0;
  dev_t device = 0;
  uint64_t inode = 0;
  std::string path;   // As the process sees it, so only a hint.
  uint64_t time = 0;  // Nanoseconds since boot, or 0 if it was before the agent started.
};

// Hears of executable mappings from the kernel's perf events. Unlike a tracepoint on system calls,
// that costs a running program nothing. One thread may wait, and any may ask.
class MappingWatch {
 public:
  static Result<std::unique_ptr<MappingWatch>> open(const Scope& scope);
  ~MappingWatch();

  // False if it also hears of processes outside the scope.
  bool is_exact() const { return is_exact_; }
  // Returns false if the kernel has dropped events.
  bool wait(std::chrono::milliseconds limit, const std::function<void(MappingEvent)>& visit);
  // As ForkHistory's, and up to date. The same events tell of forks.
  std::optional<std::set<pid_t>> thread_starters(pid_t pid, uint64_t from, uint64_t to);

 private:
  struct CpuBuffer {
    FileDescriptor event;
    char* memory;
  };

  MappingWatch() = default;

  Status open_buffers(int cgroup);
  void close_buffers();
  void drain_all();
  bool drain(char* memory);

  bool is_exact_ = true;
  bool is_in_burst_ = false;
  std::vector<CpuBuffer> buffers_;
  std::vector<pollfd> waits_;

  std::mutex mutex_;
  std::vector<MappingEvent> drained_;
  bool is_whole_ = true;
  ForkHistory forks_;
};

}  // namespace cuwarden

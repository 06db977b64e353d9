#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/buffer.h"
#include "base/sha256.h"

namespace cuwarden {

// Reads the memory of a process that is waiting for its verdict. That fails at a hole, and where
// the system does not let this process look.
class RemoteMemory {
 public:
  explicit RemoteMemory(pid_t pid) : pid_(pid) {}
  RemoteMemory(const RemoteMemory&) = delete;
  RemoteMemory& operator=(const RemoteMemory&) = delete;
  ~RemoteMemory();

  bool read(char* into, uint64_t address, size_t size) const;

  // Needs little memory, however large `size` is. Copying costs a third of what hashing does, and
  // the waiting process's core is idle, so a second thread fetches chunks ahead of the hash.
  std::optional<Digest> hash(uint64_t address, uint64_t size);

 private:
  struct Job {
    uint64_t address = 0;
    uint64_t size = 0;
    size_t count = 0;    // Of chunks.
    size_t claimed = 0;  // Chunks before this one are fetched, or are being fetched.
    size_t hashing = 0;
    size_t in_flight = SIZE_MAX;  // The chunk that the second thread is fetching.
    bool failed = false;
  };

  void start_helper();
  void fetch_ahead();
  bool take(size_t chunk);
  bool fetch(size_t chunk);
  char* place_of(size_t chunk);
  size_t size_of(size_t chunk) const;

  pid_t pid_;
  Buffer chunks_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Job job_;
  bool stopping_ = false;
  std::thread helper_;
};

}  // namespace cuwarden

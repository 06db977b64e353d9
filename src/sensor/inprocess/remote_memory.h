#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/sha256.h"

namespace cuwarden {

// Reads the memory of a process that is waiting for its verdict. That fails at a hole, and where
// the system does not let this process look.
class RemoteMemory {
 public:
  explicit RemoteMemory(pid_t pid) : pid_(pid) {}

  bool read(char* into, uint64_t address, size_t size) const;
  // Needs little memory, however large `size` is.
  std::optional<Digest> hash(uint64_t address, uint64_t size);

 private:
  pid_t pid_;
  Buffer chunks_;
};

}  // namespace cuwarden

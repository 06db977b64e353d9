#pragma once

#include <string>

#include "base/file.h"

namespace cuwarden {

// Afterwards `path` holds all of `content`, or what it held before, whatever fails on the way.
// A link is followed, and an existing file keeps its permissions.
Status write_atomically(const std::string& path, Bytes content, mode_t new_file_mode = 0666);

// Finds out before long work whether `write_atomically` can succeed.
Status check_writable(const std::string& path);

// Serialises read-change-write cycles on a file between processes.
class UpdateLock {
 public:
  explicit UpdateLock(const std::string& path);
  UpdateLock(const UpdateLock&) = delete;
  UpdateLock& operator=(const UpdateLock&) = delete;
  ~UpdateLock();

 private:
  std::string path_;
  FileDescriptor file_;
};

}  // namespace cuwarden

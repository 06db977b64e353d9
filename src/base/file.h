#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <string>
#include <utility>

#include "base/bytes.h"
#include "base/result.h"

namespace cuwarden {

class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int fd) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

std::string error_text(int number);

// "<what>: <the system's words for errno>"
Error system_error(std::string_view what, int number = errno);

inline bool is_disk_full(const Error& error) {
  return error.number == ENOSPC || error.number == EDQUOT;
}

Result<FileDescriptor> open_file(const std::string& path, int flags, mode_t mode = 0);

// Refuses FIFOs and devices without opening them, as that could block or have effects.
Result<FileDescriptor> open_regular_file(const std::string& path);

// Reads to the end, so it also serves for pipes and /proc.
Result<std::string> read_all(int fd, size_t limit);
Result<std::string> read_file(const std::string& path, size_t limit);

Result<std::string> read_link(const std::string& path);

// It differs whenever the file at `path` has changed, come or gone.
std::string stamp_of(const std::string& path);

Status write_all(int fd, Bytes bytes);

// Hex digits from the kernel's random source.
Result<std::string> random_hex(size_t bytes);

}  // namespace cuwarden

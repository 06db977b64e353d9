#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/file.h"

namespace cuwarden {

// A regular file, read through the page cache. Where someone cuts the file short meanwhile, the
// missing part reads as zeros, so ask `check_unchanged` before using any result.
class MappedFile {
 public:
  // A file of less than `copy_below` bytes is copied instead, which is quicker for small ones.
  static Result<MappedFile> open(const std::string& path, size_t copy_below = 0);

  MappedFile(MappedFile&& other) noexcept
      : file_(std::move(other.file_)),
        opened_(other.opened_),
        bytes_(std::exchange(other.bytes_, {})),
        copy_(std::move(other.copy_)) {}
  MappedFile& operator=(MappedFile&&) = delete;
  ~MappedFile();

  Bytes bytes() const { return bytes_; }
  Status check_unchanged() const;

 private:
  MappedFile() = default;

  FileDescriptor file_;
  struct stat opened_ {};
  Bytes bytes_;
  std::vector<char> copy_;
};

}  // namespace cuwarden

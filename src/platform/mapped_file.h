#pragma once

#include <string>
#include <utility>

#include "base/file.h"

namespace cuwarden {

// A regular file, read through the page cache. Where someone cuts the file short meanwhile, the
// missing part reads as zeros, so ask `check_unchanged` before using any result.
class MappedFile {
 public:
  static Result<MappedFile> open(const std::string& path);

  MappedFile(MappedFile&& other) noexcept
      : file_(std::move(other.file_)),
        opened_(other.opened_),
        bytes_(std::exchange(other.bytes_, {})) {}
  MappedFile& operator=(MappedFile&&) = delete;
  ~MappedFile();

  Bytes bytes() const { return bytes_; }
  Status check_unchanged() const;

 private:
  MappedFile() = default;

  FileDescriptor file_;
  struct stat opened_ {};
  Bytes bytes_;
};

}  // namespace cuwarden

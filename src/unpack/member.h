#pragma once

#include <cerrno>
#include <optional>
#include <string>

#include "base/result.h"

namespace cuwarden {

// One entry of an archive or of a file system image.
struct Member {
  enum class Kind { kFile, kFolder, kHardLink, kSymbolicLink, kSpecial };

  Kind kind = Kind::kFile;
  std::string name;
  std::string target;
  std::optional<uint64_t> size;
  // A zip file can call a member a folder or a device, and pip will still install its bytes.
  bool hides_data = false;
  // If so, cpio stores its data only with the last.
  bool has_other_names = false;

  // A hard link can have some too.
  bool has_data() const {
    if (kind == Kind::kHardLink) return size.value_or(0) != 0;
    return kind == Kind::kFile && size != 0U;
  }
};

// For a file that may be whole, but that cuwarden has no way to open.
inline Error cannot_open(std::string why) {
  return Error{std::move(why), ENOTSUP};
}
inline bool is_cannot_open(const Error& error) {
  return error.number == ENOTSUP;
}

}  // namespace cuwarden

#pragma once

#include <string>

#include "platform/mapped_file.h"

namespace cuwarden {

// Files as another process sees them. The agent may be in a pod, and a runtime in a mount namespace
// of its own. No symbolic link leads out of the view.
class FileView {
 public:
  // `root` is "/" or "/proc/PID/root". If it cannot be opened, every file is missing.
  explicit FileView(const std::string& root);

  // A handle that only names the file, for use through `own_descriptor_path`.
  Result<FileDescriptor> locate(const std::string& path) const;
  // These two refuse all but regular files.
  Result<std::string> read(const std::string& path) const;
  Result<MappedFile> map(const std::string& path) const;

 private:
  FileDescriptor root_;
};

// "/a/b" gives "/a", and "/a" gives "".
inline std::string parent_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "" : path.substr(0, slash);
}

}  // namespace cuwarden

#include "workload/file_view.h"

#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace cuwarden {
namespace {

// A container's records hold its environment, which the kernel limits to a few megabytes.
constexpr size_t kMaxRecordSize = 16 << 20;

}  // namespace

FileView::FileView(const std::string& root)
    : root_(open(root.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {}

Result<FileDescriptor> FileView::locate(const std::string& path) const {
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  FileDescriptor file(
      static_cast<int>(syscall(SYS_openat2, root_.get(), path.c_str(), &how, sizeof how)));
  if (!file) return system_error(path);
  return file;
}

Result<std::string> FileView::read(const std::string& path) const {
  const FileDescriptor handle = TRY(locate(path));
  const FileDescriptor file = TRY(open_regular_file(path_of(handle)).about(path));
  return read_all(file.get(), kMaxRecordSize).about(path);
}

Result<MappedFile> FileView::map(const std::string& path) const {
  const FileDescriptor handle = TRY(locate(path));
  return MappedFile::open(path_of(handle)).about(path);
}

std::string path_of(const FileDescriptor& file) {
  return fmt::format("/proc/self/fd/{}", file.get());
}

}  // namespace cuwarden

#include "identity/file_view.h"

#include "platform/proc.h"
#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {
namespace {

// A container's records hold its environment, which the kernel limits to a few megabytes.
constexpr size_t kMaxRecordSize = 16 << 20;

}  // namespace

FileView::FileView(const std::string& root)
    : root_(open(root.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {}

Result<FileDescriptor> FileView::locate(const std::string& path) const {
  return locate_under(root_, path).about(path);
}

Result<std::string> FileView::read(const std::string& path) const {
  const FileDescriptor file = TRY(open_under(root_, path).about(path));
  return read_all(file.get(), kMaxRecordSize).about(path);
}

Result<MappedFile> FileView::map(const std::string& path) const {
  const FileDescriptor file = TRY(open_under(root_, path).about(path));
  return MappedFile::open(own_descriptor_path(file.get())).about(path);
}

}  // namespace cuwarden

#include "sensor/inprocess/library/path_file.h"

#include <fcntl.h>

#include "sensor/inprocess/library/settings.h"

namespace cuwarden::sensor {
namespace {

bool operator==(const timespec& left, const timespec& right) {
  return left.tv_sec == right.tv_sec && left.tv_nsec == right.tv_nsec;
}

bool is_same_file(const struct stat& left, const struct stat& right) {
  return left.st_dev == right.st_dev && left.st_ino == right.st_ino;
}

}  // namespace

PathFile::PathFile(uintptr_t path)
    : for_driver_(path),
      path_(readable_string(pointer_to<const char>(path), protocol::kMaxPathSize)) {
  if (path_.data() == nullptr) {
    fault_ = path == 0 ? CW_FAULT_NULL : CW_FAULT_UNMAPPED;
  } else if (call(SYS_stat, path, &opened_) == 0 && !S_ISREG(opened_.st_mode)) {
    // Opening a FIFO or a device could block, or take the bytes that the driver is after.
    fault_ = CW_FAULT_NOT_REGULAR;
  } else {
    fd_ = call(SYS_open, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd_ < 0) fault_ = CW_FAULT_NO_FILE;
  }
  if (fault_ != CW_FAULT_NONE) return;
  call(SYS_fstat, fd_, &opened_);
  TextBuilder(link_.data(), link_.size()) << "/proc/self/fd/" << static_cast<uint64_t>(fd_);
  struct stat linked {};
  // A sandbox may have no /proc.
  if (call(SYS_stat, link_.data(), &linked) == 0 && is_same_file(linked, opened_))
    for_driver_ = address_of(link_.data());
}

PathFile::~PathFile() {
  if (fd_ >= 0) call(SYS_close, fd_);
}

bool PathFile::check_unchanged() const {
  struct stat now {};
  // Deleting or linking the file moves its change time too, but does no harm.
  if (fd_ < 0 || (call(SYS_stat, for_driver_, &now) == 0 && is_same_file(now, opened_) &&
                  now.st_size == opened_.st_size && now.st_mtim == opened_.st_mtim &&
                  (now.st_ctim == opened_.st_ctim || now.st_nlink != opened_.st_nlink))) {
    return true;
  }
  decltype(protocol::Note::text) space;
  TextBuilder text(space.data(), space.size());
  text << "a file was changed while it was loaded, so its verdict may not hold: " << path_;
  post_note(protocol::NoteKind::kUnhooked, text.view());
  return false;
}

}  // namespace cuwarden::sensor

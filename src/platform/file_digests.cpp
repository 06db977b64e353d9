#include "platform/file_digests.h"

#include <linux/magic.h>
#include <linux/major.h>
#include <sys/inotify.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "platform/proc.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxEntries = 4096;
constexpr size_t kChunkSize = 256 << 10;
// Several times the largest library. A sparse file must not hold a thread for hours.
constexpr uint64_t kMaxFileSize = 8ULL << 30;
constexpr size_t kSizeField = 2;

std::optional<std::array<uint64_t, 5>> stamp_of(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return {{status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size),
           static_cast<uint64_t>(status.st_ctim.tv_sec),
           static_cast<uint64_t>(status.st_ctim.tv_nsec)}};
}

std::optional<Digest> hash_file(int fd, uint64_t size) {
  Sha256 hash;
  std::string chunk(kChunkSize, '\0');
  for (uint64_t done = 0; done < size;) {
    const ssize_t count =
        pread(fd, chunk.data(), std::min(chunk.size(), size - done), static_cast<off_t>(done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return std::nullopt;
    hash.add(Bytes(chunk).substr(0, count));
    done += count;
  }
  return hash.digest();
}

}  // namespace

bool shows_every_change(int fd) {
  constexpr uint64_t kZfs = 0x2FC12FC1;
  struct stat status {};
  struct statfs system {};
  if (fstat(fd, &status) != 0 || major(status.st_dev) == LOOP_MAJOR || fstatfs(fd, &system) != 0)
    return false;
  const uint64_t type = system.f_type;
  return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
         type == F2FS_SUPER_MAGIC || type == kZfs || type == SQUASHFS_MAGIC ||
         type == EROFS_SUPER_MAGIC_V1 || type == OVERLAYFS_SUPER_MAGIC;
}

FileDigests& FileDigests::of_this_process() {
  static FileDigests digests;
  return digests;
}

std::optional<Digest> FileDigests::of(int fd, User user) {
  const auto stamp = stamp_of(fd);
  if (!stamp || (*stamp)[kSizeField] > kMaxFileSize) return std::nullopt;
  const int number = watch(fd);
  if (number >= 0 && shows_every_change(fd)) user = {};
  const std::shared_ptr<Entry> entry = entry_for({number, *stamp, user});
  const std::lock_guard lock(entry->mutex);
  if (!entry->digest) {
    const auto digest = hash_file(fd, (*stamp)[kSizeField]);
    if (stamp_of(fd) == stamp) entry->digest = digest;
  }
  return entry->digest;
}

// A file on the next mount can have the same stamp, but not the same inotify watch: the kernel ends
// a watch when its file is written, deleted or unmounted, and gives the next one a new number.
// Unlike an open file, a watch keeps no mount busy. Gives -1 if there is none to be had.
int FileDigests::watch(int fd) {
  std::unique_lock lock(mutex_);
  if (!watches_) watches_ = FileDescriptor(inotify_init1(IN_CLOEXEC));
  const int watches = watches_.get();
  lock.unlock();
  return inotify_add_watch(watches, own_descriptor_path(fd).c_str(),
                           IN_MODIFY | IN_CLOSE_WRITE | IN_ONESHOT | IN_MASK_ADD);
}

std::shared_ptr<FileDigests::Entry> FileDigests::entry_for(const Key& key) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= kMaxEntries && !entries_.contains(key)) {
    for (const auto& [old, entry] : std::exchange(entries_, {}))
      inotify_rm_watch(watches_.get(), old.watch);
  }
  std::shared_ptr<Entry>& entry = entries_[key];
  if (!entry) entry = std::make_shared<Entry>();
  return entry;
}

}  // namespace cuwarden

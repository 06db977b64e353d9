#include "platform/file_digests.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace cuwarden {
namespace {

constexpr size_t kMaxEntries = 4096;
constexpr size_t kChunkSize = 256 << 10;
// Several times the largest library. A sparse file must not hold a thread for hours.
constexpr uint64_t kMaxFileSize = 8ULL << 30;
constexpr size_t kSizeField = 2;

std::optional<std::array<uint64_t, 5>> key_of(int fd) {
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

FileDigests& FileDigests::of_this_process() {
  static FileDigests digests;
  return digests;
}

std::optional<Digest> FileDigests::of(int fd) {
  const auto key = key_of(fd);
  if (!key || (*key)[kSizeField] > kMaxFileSize) return std::nullopt;
  const std::shared_ptr<Entry> entry = entry_for(*key);
  const std::lock_guard lock(entry->mutex);
  if (!entry->digest) {
    const auto digest = hash_file(fd, (*key)[kSizeField]);
    if (key_of(fd) == key) entry->digest = digest;
  }
  return entry->digest;
}

std::shared_ptr<FileDigests::Entry> FileDigests::entry_for(const Key& key) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= kMaxEntries && !entries_.contains(key)) entries_.clear();
  std::shared_ptr<Entry>& entry = entries_[key];
  if (!entry) entry = std::make_shared<Entry>();
  return entry;
}

}  // namespace cuwarden

#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/file.h"
#include "base/sha256.h"

namespace cuwarden {

// Whether a write to the file has to move its change time. On tmpfs, FUSE or a network it need not,
// nor on a loop device, whose image can be edited while it is mounted.
bool shows_every_change(int fd);

// The SHA-256 of whole files. One that shows every change is read once, even when many threads ask
// together. Any other is read once for each process that uses it. No file is kept open.
class FileDigests {
 public:
  using User = std::pair<pid_t, uint64_t>;  // A pid and its start time.

  static FileDigests& of_this_process();

  // Gives nothing unless `fd` is a regular file that can be read, and that stays the same
  // meanwhile. It leaves the file's position alone.
  std::optional<Digest> of(int fd, User user = {});

 private:
  // Device, inode, size and change time.
  using Stamp = std::array<uint64_t, 5>;
  struct Key {
    int watch;
    Stamp stamp;
    User user;
    auto operator<=>(const Key&) const = default;
  };
  struct Entry {
    std::mutex mutex;
    std::optional<Digest> digest;
  };

  int watch(int fd);
  std::shared_ptr<Entry> entry_for(const Key& key);

  std::mutex mutex_;
  FileDescriptor watches_;
  std::map<Key, std::shared_ptr<Entry>> entries_;
};

}  // namespace cuwarden

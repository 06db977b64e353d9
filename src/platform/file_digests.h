#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/sha256.h"

namespace cuwarden {

// The SHA-256 of whole files. Each is read once for as long as its device, inode, size and change
// time stay the same, even when many threads ask together.
class FileDigests {
 public:
  static FileDigests& of_this_process();

  // Gives nothing unless `fd` is a regular file that can be read, and that stays the same
  // meanwhile. It leaves the file's position alone.
  std::optional<Digest> of(int fd);

 private:
  using Key = std::array<uint64_t, 5>;
  struct Entry {
    std::mutex mutex;
    std::optional<Digest> digest;
  };

  std::shared_ptr<Entry> entry_for(const Key& key);

  std::mutex mutex_;
  std::map<Key, std::shared_ptr<Entry>> entries_;
};

}  // namespace cuwarden

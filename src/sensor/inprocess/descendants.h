#pragma once

#include <sys/types.h>

#include <cstdint>
#include <unordered_map>
#include <vector>

namespace cuwarden {

// Lists the processes below this one. As this one adopts orphans, none can leave the tree.
class Descendants {
 public:
  // Children that exist already, such as a shell's process substitutions, are left out.
  Descendants();

  std::vector<pid_t> list();
  bool any();

 private:
  // Remembered, so that a look costs little on a machine with thousands of other processes.
  // Each pid has the inode of its folder in /proc, which the next process with that pid does not.
  std::unordered_map<pid_t, ino_t> outsiders_;
  std::unordered_map<pid_t, uint64_t> inherited_;  // With their start times.
};

}  // namespace cuwarden

#pragma once

#include <sys/types.h>

#include <unordered_set>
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
  std::unordered_set<pid_t> outsiders_;
  std::unordered_set<pid_t> inherited_;
};

}  // namespace cuwarden

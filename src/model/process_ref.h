#pragma once

#include "model/process.h"

namespace cuwarden {

// What the kernel says about a process. It may have ended since, and its pid may be another's.
// The in-process sensor fills in only the pid.
struct ProcessRef {
  pid_t pid = 0;
  uint64_t start_ticks = 0;  // As in /proc/PID/stat.
  uid_t uid = 0;             // The real one, as the host sees it.
  uint64_t cgroup_id = 0;    // Never used again until the machine restarts.
  std::string cgroup;  // The path from the root of cgroup v2, such as "/system.slice/a.scope".
  std::vector<Ancestor> parents;  // The nearest first.
};

}  // namespace cuwarden

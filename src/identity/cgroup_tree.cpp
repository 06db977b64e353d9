#include "identity/cgroup_tree.h"

#include <algorithm>

#include "base/file.h"
#include "base/text.h"

namespace cuwarden {

CgroupTree::CgroupTree() {
  const auto table = read_file("/proc/self/mounts", 256 << 20);
  if (!table) return;
  for (const std::string_view line : split(*table, "\n")) {
    const auto fields = split(line, " ");
    if (fields.size() > 2 && fields[2] == "cgroup2") mounts_.emplace_back(fields[1]);
  }
}

bool CgroupTree::exists(const std::string& cgroup, uint64_t id) const {
  return std::ranges::any_of(mounts_, [&](const std::string& mount) {
    struct stat status {};
    return stat((mount + cgroup).c_str(), &status) == 0 && status.st_ino == id;
  });
}

std::optional<uid_t> CgroupTree::owner_of(const std::string& cgroup) const {
  for (const std::string& mount : mounts_) {
    struct stat status {};
    if (stat((mount + cgroup).c_str(), &status) == 0) return status.st_uid;
  }
  return std::nullopt;
}

std::vector<pid_t> CgroupTree::processes_in(const std::string& cgroup) const {
  std::vector<pid_t> pids;
  for (const std::string& mount : mounts_) {
    const auto list = read_file(mount + cgroup + "/cgroup.procs", 1 << 20);
    if (!list) continue;
    for (const std::string_view line : split(*list, "\n")) {
      if (const auto pid = parse_number<pid_t>(line)) pids.push_back(*pid);
    }
    break;
  }
  return pids;
}

}  // namespace cuwarden

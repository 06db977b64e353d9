#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <vector>

namespace cuwarden {

// The cgroups that exist now.
class CgroupTree {
 public:
  // Looks wherever cgroup v2 is mounted.
  CgroupTree();
  explicit CgroupTree(std::string mount) : mounts_({std::move(mount)}) {}

  bool is_mounted() const { return !mounts_.empty(); }
  bool exists(const std::string& cgroup, uint64_t id) const;
  std::optional<uid_t> owner_of(const std::string& cgroup) const;
  std::vector<pid_t> processes_in(const std::string& cgroup) const;

 private:
  std::vector<std::string> mounts_;
};

}  // namespace cuwarden

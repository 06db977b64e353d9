#include "sensor/inprocess/descendants.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/proc.h"

namespace cuwarden {
namespace {

bool has_children() {
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

ino_t folder_inode(pid_t pid) {
  struct stat status {};
  return stat(proc_path(pid, "").c_str(), &status) == 0 ? status.st_ino : 0;
}

}  // namespace

Descendants::Descendants() {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (!has_children()) return;
  for (const pid_t pid : list())
    inherited_[pid] = read_status(pid).value_or(ProcessStatus{}).start_ticks;
}

std::vector<pid_t> Descendants::list() {
  std::erase_if(inherited_, [](const auto& old) { return !is_running(old.first, old.second); });
  std::unordered_map<pid_t, ino_t> outsiders;
  std::unordered_map<pid_t, ProcessStatus> candidates;
  for (const pid_t pid : list_processes()) {
    const ino_t inode = folder_inode(pid);
    if (inherited_.contains(pid) || (outsiders_.contains(pid) && outsiders_[pid] == inode)) {
      outsiders[pid] = inode;
    } else if (const auto status = read_status(pid)) {
      candidates.emplace(pid, *status);
    }
  }
  const pid_t self = getpid();
  std::vector<pid_t> below;
  for (const auto& [pid, status] : candidates) {
    pid_t ancestor = status.parent;
    for (size_t steps = 0; ancestor != self && steps < candidates.size(); ++steps) {
      const auto next = candidates.find(ancestor);
      if (next == candidates.end()) break;
      ancestor = next->second.parent;
    }
    if (ancestor == self) {
      if (!status.is_zombie) below.push_back(pid);
    } else if (ancestor == 0 || outsiders.contains(ancestor)) {
      // Otherwise an ancestor ended during the look, and the next one will tell.
      outsiders[pid] = folder_inode(pid);
    }
  }
  outsiders_ = std::move(outsiders);
  return below;
}

bool Descendants::any() {
  return has_children() && (inherited_.empty() || !list().empty());
}

}  // namespace cuwarden

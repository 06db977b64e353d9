#include "sensor/inprocess/descendants.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <unordered_map>

#include "platform/proc.h"

namespace cuwarden {
namespace {

bool has_children() {
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace

Descendants::Descendants() {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (!has_children()) return;
  for (const pid_t pid : list()) inherited_.insert(pid);
}

std::vector<pid_t> Descendants::list() {
  std::unordered_set<pid_t> outsiders;
  std::unordered_map<pid_t, ProcessStatus> candidates;
  for (const pid_t pid : list_processes()) {
    if (outsiders_.contains(pid) || inherited_.contains(pid)) {
      outsiders.insert(pid);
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
      outsiders.insert(pid);
    }
  }
  outsiders_ = std::move(outsiders);
  return below;
}

bool Descendants::any() {
  return has_children() && (inherited_.empty() || !list().empty());
}

}  // namespace cuwarden

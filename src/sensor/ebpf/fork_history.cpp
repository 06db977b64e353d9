#include "sensor/ebpf/fork_history.h"

#include <algorithm>
#include <vector>

namespace cuwarden {
namespace {

// Several seconds of a machine that does nothing but fork.
constexpr size_t kMaxForks = 32768;

}  // namespace

void ForkHistory::add(pid_t parent, pid_t child, uint64_t time) {
  forks_.push_back({time, parent, child});
  if (forks_.size() <= kMaxForks) return;
  forget_before(forks_.front().time + 1);
  forks_.pop_front();
}

void ForkHistory::forget_before(uint64_t time) {
  whole_since_ = std::max(whole_since_, time);
}

std::optional<std::set<pid_t>> ForkHistory::thread_starters(pid_t pid, uint64_t from,
                                                            uint64_t to) const {
  if (from < whole_since_) return std::nullopt;
  std::vector<Fork> span;
  std::copy_if(forks_.begin(), forks_.end(), std::back_inserter(span),
               [&](const Fork& fork) { return from <= fork.time && fork.time <= to; });
  // Each CPU reports on its own.
  std::sort(span.begin(), span.end(),
            [](const Fork& left, const Fork& right) { return left.time < right.time; });
  std::set<pid_t> family = {pid};
  std::set<pid_t> starters;
  for (const Fork& fork : span) {
    if (family.contains(fork.parent))
      (fork.child == fork.parent ? starters : family).insert(fork.child);
  }
  return starters;
}

}  // namespace cuwarden

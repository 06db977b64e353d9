#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <set>

namespace cuwarden {

// Which processes and threads were started lately. Times are nanoseconds since boot.
class ForkHistory {
 public:
  // For a new thread, `child` is `parent`.
  void add(pid_t parent, pid_t child, uint64_t time);
  // Something before `time` was missed.
  void forget_before(uint64_t time);

  // Among `pid` and all that it forked in that span, those that started a thread in it. It gives
  // nothing if the history does not reach that far back.
  std::optional<std::set<pid_t>> thread_starters(pid_t pid, uint64_t from, uint64_t to) const;

 private:
  struct Fork {
    uint64_t time;
    pid_t parent;
    pid_t child;
  };

  std::deque<Fork> forks_;
  uint64_t whole_since_ = 0;
};

}  // namespace cuwarden

#pragma once

#include <deque>
#include <mutex>

#include "base/result.h"
#include "model/event.h"
#include "model/process_ref.h"

namespace cuwarden {

// Threads may share it.
class Enforcer {
 public:
  // Kills that very process, never another that has its pid by now. It gives kKilled also if an
  // earlier call did so, and kAllowed if the process has ended by itself.
  Result<Action> kill(const ProcessRef& process);

 private:
  std::mutex mutex_;
  std::deque<std::pair<pid_t, uint64_t>> killed_;
};

}  // namespace cuwarden

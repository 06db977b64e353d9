#pragma once

#include <string>
#include <vector>

#include "model/process_ref.h"

namespace cuwarden {

// The runtime's process that stays outside a container and is the ancestor of all in it.
struct Supervisor {
  enum class Kind { kShim, kConmon, kRunc };

  Kind kind = Kind::kRunc;
  pid_t pid = 0;
  uid_t uid = 0;
  // The real program, run by the machine's root. Anyone can give a process such a name.
  bool is_verified = false;
  std::vector<std::string> command;

  // The value of "--name VALUE" or "--name=VALUE", or "".
  std::string option(std::string_view name) const;
};

// The outermost first. Those inside a container's pid namespace are left out.
std::vector<Supervisor> supervisors_of(const ProcessRef& process);

// Whether an ancestor had a supervisor's name when the kernel described the process.
bool had_supervisor(const ProcessRef& process);

}  // namespace cuwarden

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/result.h"

namespace cuwarden {

inline bool runs_a_workload(std::string_view command) {
  return command == "learn" || command == "run";
}

// The command that the arguments ask for, ready to run. Asking for help is one too.
Result<std::function<Result<int>()>> parse_arguments(std::vector<std::string> arguments);

}  // namespace cuwarden

#pragma once

#include "verdict/judge.h"

namespace cuwarden {

// Opens the baselines that a check will rest on, and warns of any that are incomplete.
Result<Judge::Baselines> open_baselines(const std::vector<std::string>& paths);

}  // namespace cuwarden

#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace cuwarden {

// Fails if this process lacks what the sensor cannot work without.
Status check_privileges();

// What it lacks for the rest, each with its use: "CAP_KILL, to enforce".
std::vector<std::string> missing_lesser_privileges();

}  // namespace cuwarden

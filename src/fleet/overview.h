#pragma once

#include "base/result.h"
#include "explain/html.h"

namespace cuwarden {

// The part of the report that only a fleet has: its coverage over time, its nodes, and the owners
// that should get a baseline next.
Result<Html> fleet_overview(const std::string& database);

}  // namespace cuwarden

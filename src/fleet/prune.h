#pragma once

#include "cli/fleet_commands.h"

namespace cuwarden {

Result<int> prune_fleet(const FleetPruneOptions& options);

}  // namespace cuwarden

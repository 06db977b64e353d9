#pragma once

#include "cli/fleet_commands.h"

namespace cuwarden {

Result<int> list_nodes(const FleetNodesOptions& options);
Result<int> retire_nodes(const FleetRetireOptions& options);

}  // namespace cuwarden

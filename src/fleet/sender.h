#pragma once

#include "cli/fleet_commands.h"

namespace cuwarden {

// `fleet send`. It keeps nothing of its own: the database says what it has, and the node's store
// has the rest. So it can be killed at any moment.
Result<int> send_to_fleet(const FleetSendOptions& options);

}  // namespace cuwarden

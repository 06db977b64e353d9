#pragma once

// inventory.db, in the agent's state folder. It is apart from the alerts, so that neither waits for
// the other's lock.

#include <optional>

#include "alerts/database.h"

namespace cuwarden {

std::string inventory_path(const std::string& state_folder);

Result<Database> create_inventory(const std::string& state_folder);
// Gives nothing if no agent has kept one there.
Result<std::optional<Database>> open_inventory(const std::string& state_folder);

// Start times tell processes apart only within one run of the machine.
std::string boot_id();

}  // namespace cuwarden

// cuwarden is linked with this file, and cuwarden-fleet with fleet/commands.cpp in its place.

#include "cli/fleet_commands.h"

namespace cuwarden {

const FleetCommands* fleet_commands() {
  return nullptr;
}

}  // namespace cuwarden

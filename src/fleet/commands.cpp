#include "fleet/fleet_alerts.h"
#include "fleet/fleet_inventory.h"
#include "fleet/node_commands.h"
#include "fleet/overview.h"
#include "fleet/prune.h"
#include "fleet/schema.h"
#include "fleet/sender.h"

namespace cuwarden {

const FleetCommands* fleet_commands() {
  static constexpr FleetCommands kCommands{.init = init_fleet,
                                           .send = send_to_fleet,
                                           .nodes = list_nodes,
                                           .retire = retire_nodes,
                                           .prune = prune_fleet,
                                           .open_alerts = open_fleet_alerts,
                                           .open_inventory = open_fleet_inventory,
                                           .overview = fleet_overview};
  return &kCommands;
}

}  // namespace cuwarden

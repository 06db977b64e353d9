#pragma once

#include <memory>

#include "inventory/inventory_source.h"

namespace cuwarden {

Result<std::unique_ptr<InventorySource>> open_fleet_inventory(const std::string& database);

}  // namespace cuwarden

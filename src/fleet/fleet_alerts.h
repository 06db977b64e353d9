#pragma once

#include <memory>

#include "alerts/alert_source.h"

namespace cuwarden {

Result<std::unique_ptr<AlertSource>> open_fleet_alerts(const std::string& database);

}  // namespace cuwarden

#pragma once

// An alert as what `baseline approve` or `baseline revoke` decides on.

#include "alerts/alert_source.h"
#include "baseline/baseline.h"
#include "cli/commands.h"

namespace cuwarden {

inline bool is_fleet_target(std::string_view target) {
  return target.starts_with(Addressing{.is_fleet = true}.target());
}

inline bool is_alert_target(std::string_view target) {
  return target.starts_with(Addressing{}.target()) || is_fleet_target(target);
}

// The modules of "alert:7" or "fleet:7", or the one of "alert:7:DIGITS", each with `source`.
Result<Baseline> modules_of_alert(const std::string& target, const ReviewOptions& options,
                                  const Baseline& baseline, const Source& source);

}  // namespace cuwarden

#pragma once

// An alert as what `baseline approve` or `baseline revoke` decides on.

#include "baseline/baseline.h"
#include "cli/commands.h"

namespace cuwarden {

inline constexpr std::string_view kAlertTarget = "alert:";

// The modules of "alert:7", or the one of "alert:7:DIGITS", each with `source`.
Result<Baseline> modules_of_alert(const std::string& target, const ReviewOptions& options,
                                  const Baseline& baseline, const Source& source);

}  // namespace cuwarden

#pragma once

#include "alerts/alert_source.h"
#include "explain/explanation.h"

namespace cuwarden {

// Fills in what to run next, for the analysis and each of its explanations.
void suggest_steps(Analysis& analysis, const Addressing& addressing);

}  // namespace cuwarden

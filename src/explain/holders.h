#pragma once

// What baselines say of a module, and the cause that follows from it.

#include "baseline/baseline_set.h"
#include "explain/explanation.h"

namespace cuwarden {

// The source that tells most about where a module came from.
Source best_source(const ModuleRecord& record);

// Notes in `explanation` whether the baseline trusts or forbids the module. Without `contents`,
// only the digest is looked up.
void look_up(const NamedBaseline& name, const BaselineFile& baseline, const BaselineSet& set,
             const ModuleRecord* contents, Explanation& explanation);

Cause cause_of(const Explanation& explanation);
Cause cause_of_gap(std::string_view kind);

}  // namespace cuwarden

#pragma once

// What baselines say of a module, and the cause that follows from it.

#include "baseline/baseline_file.h"
#include "explain/explanation.h"

namespace cuwarden {

// The source that tells most about where a module came from.
Source best_source(const ModuleRecord& record);

// Notes in `explanation` whether the baseline trusts or forbids the module's digest.
void look_up_digest(const NamedBaseline& name, const BaselineFile& baseline,
                    Explanation& explanation);

// The same by code, for modules that have been read. It takes one pass over the baseline.
void look_up_code(const NamedBaseline& name, const BaselineFile& baseline,
                  const std::vector<std::pair<Explanation*, const ModuleRecord*>>& modules);

Cause cause_of(const Explanation& explanation);
Cause cause_of_gap(std::string_view kind);

}  // namespace cuwarden

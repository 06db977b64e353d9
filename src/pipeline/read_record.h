#pragma once

#include "baseline/baseline.h"

namespace cuwarden {

enum class Traits { kSkip, kFind };

// All that a verdict needs to know of a module's bytes. A baseline needs no traits.
Result<ModuleRecord> read_record(Bytes bytes, Traits traits = Traits::kFind);

}  // namespace cuwarden

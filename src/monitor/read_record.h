#pragma once

#include "baseline/baseline.h"

namespace cuwarden {

// All that a verdict needs to know of a module's bytes.
Result<ModuleRecord> read_record(Bytes bytes);

}  // namespace cuwarden

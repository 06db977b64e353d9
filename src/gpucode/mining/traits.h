#pragma once

#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "model/trait.h"

namespace cuwarden {

// The signs of proof of work in a module, sorted by kernel, each once whatever the number of
// images. A device function that no kernel is seen to call stands under its own name. It succeeds
// for every module that ModuleReader can read. Opaque images give nothing. See
// docs/mining-traits.md.
Result<std::vector<MiningTrait>> mining_traits(Bytes module);

}  // namespace cuwarden

#pragma once

#include "gpucode/mining/mixing.h"

namespace cuwarden {

// What MixingMeter finds in one pass over all of `text`, which is SASS for sm_70 or later. Each of
// its measures starts from an XOR or a constant of a hash function, so this decodes only the slice
// of the code that is connected to those. In most routines that is little or nothing.
Mixing measure_slice(Bytes text);

}  // namespace cuwarden

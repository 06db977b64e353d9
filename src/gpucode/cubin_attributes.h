#pragma once

#include "gpucode/cubin_numbering.h"
#include "gpucode/digest_input.h"

namespace cuwarden {

// Adds an info section, with its symbol indexes renumbered. Returns false if it has an attribute
// that is not known, and so may hold indexes that were not renumbered.
bool add_attributes(const Section& section, CubinNumbering& numbering, DigestInput& input);

}  // namespace cuwarden

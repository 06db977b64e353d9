#pragma once

#include <vector>

#include "gpucode/fatbin.h"

namespace cuwarden {

// A module's images, still packed. A bare cubin or PTX is its own one.
Result<std::vector<FatbinEntry>> images_of(Bytes module);

// What the images say of the tools that made them. Nothing vouches for it.
std::vector<std::string> toolchains_of(Bytes module);

}  // namespace cuwarden

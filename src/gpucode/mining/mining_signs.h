#pragma once

#include "gpucode/mining/mixing.h"

namespace cuwarden {

// What marks code as proof of work, in words for people. `shared_data` is that of its image.
std::vector<std::string_view> mining_signs(const Mixing& mixing, const HashConstants& shared_data);

}  // namespace cuwarden

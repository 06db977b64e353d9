#pragma once

#include "explain/explanation.h"
#include "explain/html.h"

namespace cuwarden {

// A picture of a module, with a square for each kernel. It is empty if the module was not read.
Html kernel_map(const Explanation& explanation);

}  // namespace cuwarden

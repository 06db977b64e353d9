#pragma once

// How much a kernel does. Unrelated modules often have the same tiny kernel, so such a kernel is
// weak evidence that one was made from the other. This explains; it never decides on trust.

#include "base/bytes.h"
#include "gpucode/module.h"

namespace cuwarden {

// `code` is a kernel's section of a cubin.
Substance substance_of_sass(Bytes code);
// `body` is a kernel's block of stripped PTX.
Substance substance_of_ptx(std::string_view body);

}  // namespace cuwarden

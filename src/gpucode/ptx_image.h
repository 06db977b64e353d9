#pragma once

#include "base/result.h"
#include "gpucode/module.h"
#include "gpucode/ptx_text.h"

namespace cuwarden {

// `stripped` is what strip_ptx makes of `bytes`, up to their first NUL.
Result<Image> read_ptx_image(Bytes bytes, const PtxText& stripped);

}  // namespace cuwarden

#pragma once

#include "base/result.h"
#include "gpucode/module.h"

namespace cuwarden {

Result<Image> read_cubin_image(Bytes bytes);

}  // namespace cuwarden

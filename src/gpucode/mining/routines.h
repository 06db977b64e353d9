#pragma once

#include <string>

#include "base/result.h"
#include "gpucode/mining/mixing.h"
#include "gpucode/ptx_text.h"

namespace cuwarden {

// A kernel or a device function.
struct Routine {
  std::string name;
  bool is_kernel = false;
  Mixing mixing;
  std::vector<size_t> callees;
};

struct ImageRoutines {
  std::vector<Routine> routines;
  HashConstants shared_data;  // In data that any of them may read.
};

Result<ImageRoutines> cubin_routines(Bytes bytes);
// A kernel that can have no sign may be left without its mixing and callees.
ImageRoutines ptx_routines(const PtxText& stripped);

}  // namespace cuwarden

#pragma once

// A probe is a breakpoint in a process's own copy of a page of the driver, and CRIU saves that
// page.

#include <string>
#include <vector>

#include "base/result.h"

namespace cuwarden {

struct Cleaning {
  std::vector<std::string> drivers;  // The files that the pages were compared with.
  uint64_t breakpoints = 0;
};

// Takes the probes' breakpoints out of the images in `folder`, and out of the earlier ones that
// those build on. It looks for the saved processes' drivers under `root`, in the usual places and
// among `named_drivers`, and fails if one is missing.
Result<Cleaning> remove_breakpoints(const std::string& folder, const std::string& root,
                                    const std::vector<std::string>& named_drivers);

}  // namespace cuwarden

#pragma once

#include "scan/scan_context.h"
#include "unpack/input.h"

namespace cuwarden {

// Scans the members of the archive that `input` starts with, and consumes it. `family` is as
// libarchive has it.
Status scan_archive(const ScanContext& context, ThreadBuffers& buffers, Input& input, int family,
                    const Place& place);

}  // namespace cuwarden

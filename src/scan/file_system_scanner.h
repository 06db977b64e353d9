#pragma once

// The images of HPC's container runtimes. Each function scans the one that `input` starts with,
// which is held to its end, and consumes it.

#include "scan/scan_context.h"
#include "unpack/input.h"

namespace cuwarden {

Status scan_squashfs(const ScanContext& context, ThreadBuffers& buffers, Input& input,
                     const Place& place);
Status scan_sif(const ScanContext& context, ThreadBuffers& buffers, Input& input,
                const Place& place);

}  // namespace cuwarden

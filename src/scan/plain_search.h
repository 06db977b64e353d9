#pragma once

#include "scan/scan_context.h"
#include "unpack/input.h"

namespace cuwarden {

// Searches the next `size` bytes, or all that are left, as they are, and consumes them. A stream
// passes through a window, so that a library or a model's weights need not fit in memory.
Status search_plain(const ScanContext& context, ThreadBuffers& buffers, Input& input, uint64_t size,
                    const Place& place);

}  // namespace cuwarden

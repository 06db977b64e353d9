#pragma once

#include "scan/scan_context.h"
#include "unpack/input.h"

namespace cuwarden {

// Searches the next `size` bytes, or all that are left, as they are, and consumes them. A stream
// passes through a window, so that a library or a model's weights need not fit in memory.
Status search_plain(const ScanContext& context, ThreadBuffers& buffers, Input& input, uint64_t size,
                    const Place& place);

// Notes in the node if `bytes`, which belong to no known format, seem to hide something. The
// modules in them do not count, though they are packed data too.
void check_unknown_bytes(Bytes bytes, Node& node);

// Does that for bytes that are held of `input` but belong to no member of its archive, and searches
// them.
void search_gap(const ScanContext& context, Input& input, Bytes gap, Node& node);

}  // namespace cuwarden

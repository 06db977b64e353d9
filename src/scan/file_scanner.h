#pragma once

// A file is a series of parts: a program, a script, an archive, compressed data. Each is unpacked
// or searched in turn, so that nothing before or after an archive is passed over.

#include "scan/scan_context.h"
#include "unpack/input.h"

namespace cuwarden {

// Fills a file's node with all that the file holds, and reads `input` to its end. It fails only if
// `input` does, and notes other faults in the node.
Status scan_file(const ScanContext& context, ThreadBuffers& buffers, Input& input,
                 const Place& place);

// The same for some of a file's bytes. It stops at the first fault, and gives that.
Status scan_parts(const ScanContext& context, ThreadBuffers& buffers, Input& input, Place place);

}  // namespace cuwarden

#pragma once

#include "gpucode/cubin_numbering.h"
#include "gpucode/digest_input.h"

namespace cuwarden {

// Adds where everything lies in the file, in terms that do not change when an inert section or a
// string table grows. Each byte that no section or table holds counts too.
void add_layout(const Cubin& cubin, CubinNumbering& numbering, DigestInput& input);

// Which section stands for a segment's edge, where several lie at it.
enum class SegmentEdges {
  kFirstSection,
  // The same one, whether or not the data before an empty section happens to need padding.
  kStableSection,
};

// Adds the program headers, with sections in place of file offsets. Sizes go to `data`.
void add_segments(const Cubin& cubin, SegmentEdges edges, CubinNumbering& numbering,
                  DigestInput& attributes, DigestInput& data);

}  // namespace cuwarden

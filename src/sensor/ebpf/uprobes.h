#pragma once

#include <vector>

#include "base/file.h"

namespace cuwarden {

// BPF_TRACE_UPROBE_MULTI of Linux 6.6, which Debian's headers lack.
inline constexpr int kMultiLinkAttachType = 48;

// One link for all of a file's probes comes off in a tenth of the time, and holds up no other.
bool has_multi_links();

struct Uprobes {
  std::string path;
  std::vector<uint64_t> offsets;
  std::vector<uint64_t> cookies;
};

// Destroying it takes the probes off.
using Attachment = std::vector<FileDescriptor>;

Result<Attachment> attach_uprobes(int program, const Uprobes& probes);

}  // namespace cuwarden

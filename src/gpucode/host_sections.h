#pragma once

#include <vector>

#include "base/bytes.h"

namespace cuwarden {

struct FileRange {
  uint64_t offset;
  uint64_t size;
};

// The sections that nvcc puts fatbins in, if `file` is a host ELF file that still names them.
std::vector<FileRange> fatbin_sections(Bytes file);

}  // namespace cuwarden

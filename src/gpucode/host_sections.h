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

struct DynamicSymbol {
  std::string_view name;
  bool is_defined;
  uint64_t address;
  uint64_t size;
};

// What a host ELF file exports and imports. Empty for any other file.
std::vector<DynamicSymbol> dynamic_symbols(Bytes file);

}  // namespace cuwarden

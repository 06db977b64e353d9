#pragma once

// Where a module's bytes differ from those of its original.

#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace cuwarden {

struct ByteChange {
  std::string image;    // "sm_90 cubin"
  std::string section;  // Empty in PTX.
  std::string symbol;   // The kernel or variable at the first difference, mangled.
  uint64_t offset = 0;  // Of the first difference, within the section.
  std::string what;     // "1 bit differs"
};

struct ByteChanges {
  std::vector<ByteChange> first;  // Code and data come before attributes.
  uint64_t count = 0;
};

// Debug data, notes and tables of names are passed over, as they do not run.
Result<ByteChanges> byte_changes(Bytes original, Bytes module);

}  // namespace cuwarden

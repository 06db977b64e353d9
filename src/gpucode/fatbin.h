#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "base/sha256.h"
#include "gpucode/unpacker.h"
#include "model/format.h"

namespace cuwarden {

struct FatbinEntry {
  std::string kind;
  std::string arch;
  Format format = Format::kOther;  // kOther if the payload is opaque.
  Compression compression = Compression::kNone;
  Bytes stored;
  uint64_t unpacked_size = 0;
  Digest settings{};
};

// Checks only that the entries fill the fatbin exactly, which is enough to tell a real fatbin from
// its magic number in other data.
bool has_entry_chain(Bytes fatbin);

Result<std::vector<FatbinEntry>> read_fatbin_entries(Bytes fatbin);

Status check_unpacked_size(const std::vector<FatbinEntry>& entries);

}  // namespace cuwarden

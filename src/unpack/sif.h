#pragma once

// Apptainer's Singularity Image Format: a table of objects, of which one is the root file system.

#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace cuwarden {

struct SifObject {
  std::string name;  // Empty for the root file system, and otherwise as in "object-2".
  Bytes bytes;
  bool is_file_system = false;
  bool is_encrypted = false;
};

struct SifImage {
  std::vector<SifObject> objects;  // In the order of their bytes.
  uint64_t size = 0;               // Up to the end of the last object.
};

bool is_sif(Bytes bytes);
Result<SifImage> read_sif(Bytes file);

}  // namespace cuwarden

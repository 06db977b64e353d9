#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace cuwarden {

struct SavedFile {
  std::string path;  // As the saved process saw it.
  uint64_t size = 0;
};

// The regular files in CRIU's files.img: those that the processes had open or mapped. No I/O.
Result<std::vector<SavedFile>> read_saved_files(Bytes image);

}  // namespace cuwarden

// An input is CRIU's files.img.

#include "checkpoint/saved_files.h"

#include "target.h"

namespace cuwarden::fuzz {

void run(Bytes input) {
  const auto files = read_saved_files(input);
  if (!files) return;
  for (const SavedFile& file : *files)
    check(input.find(file.path) != Bytes::npos, "a path comes from the list");
}

}  // namespace cuwarden::fuzz

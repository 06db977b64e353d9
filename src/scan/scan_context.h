#pragma once

#include "scan/code_finder.h"
#include "scan/metadata.h"
#include "unpack/budget.h"

namespace cuwarden {

// What all threads of a scan share.
struct ScanContext {
  const ScanOptions& options;
  ScanThreads& pool;
  CodeFinder& finder;
  MetadataKeeper& metadata;
};

// Where some bytes belong.
struct Place {
  std::string path;  // Of their file, in its folder or archive.
  Node* node;
  std::shared_ptr<UnpackBudget> budget = std::make_shared<UnpackBudget>();
  int archives = 0;           // How many are around them.
  int wrappings = 0;          // The same, with compressions and the like.
  bool is_on_disk = false;    // They cost no memory, so they can wait for another thread.
  bool is_file_start = true;  // Nothing was unpacked or passed over to get from the file to them.
  bool is_in_program = false;
};

}  // namespace cuwarden

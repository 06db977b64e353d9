#pragma once

#include "scan/tree.h"

namespace cuwarden {

struct FileToScan {
  std::string path;      // To open it by.
  std::string relative;  // Its name in its tree.
  Node* node;
};

// Adds every regular file below `root` to `tree` and to `files`.
void walk_folder(const std::string& root, const ScanOptions& options, Tree& tree,
                 std::vector<FileToScan>& files, ScanResult& remarks);

// "folder/name", without a doubled slash or a leading "./".
std::string path_below(const std::string& folder, const std::string& name);

}  // namespace cuwarden

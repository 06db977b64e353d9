#pragma once

#include "scan/tree.h"

namespace cuwarden {

// Adds to `result` what a finished scan found in or below `node`, which is shown as `path`.
void list_node(const Node& node, const std::string& path, const ScanOptions& options,
               ScanResult& result);

}  // namespace cuwarden

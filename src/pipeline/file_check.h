#pragma once

#include "model/event.h"
#include "scan/records.h"
#include "verdict/judge.h"

namespace cuwarden {

struct CheckedFiles : ScanResult {
  std::vector<FileEvent> events;  // One for each module, in the order of the files.
};

// Scans, and gives each module its verdict.
Result<CheckedFiles> check_files(const Inputs& inputs, const Judge& judge);

}  // namespace cuwarden

#pragma once

// A scan's modules as records for a baseline.

#include <unordered_map>

#include "baseline/baseline.h"
#include "scan/scan.h"

namespace cuwarden {

struct Inputs {
  std::vector<std::string> paths;
  std::vector<std::string> excludes;
  bool follow_links = false;
  unsigned jobs = 0;  // 0 chooses by the number of cores.
  bool finds_generators = false;
};

// Scans, with progress on a terminal, and tells what was skipped.
Result<ScanResult> scan_inputs(const Inputs& inputs, ModuleCollector& collector);

struct Scanned : ScanResult {
  std::unordered_map<Digest, Result<ModuleRecord>, DigestHash> contents;
};
Result<Scanned> scan_records(const Inputs& inputs);

// Moves the readable modules into a baseline, and lists the others as unread.
Baseline take_baseline(Scanned& scanned, const Source& source);

// "; 2 paths skipped", for the end of a summary.
std::string skipped_remark(const ScanResult& result);

}  // namespace cuwarden

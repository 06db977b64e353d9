#pragma once

// A scan's modules as records for a baseline.

#include <unordered_map>

#include "baseline/baseline_set.h"
#include "scan/scan.h"

namespace cuwarden {

struct Inputs {
  std::vector<std::string> paths;
  std::vector<std::string> excludes;
  bool follow_links = false;
  unsigned jobs = 0;  // 0 chooses by the number of cores.
  bool finds_generators = false;
  bool finds_traits = false;
  bool checks_package_records = false;
};

// Scans, with progress on a terminal, and tells what was skipped.
Result<ScanResult> scan_inputs(const Inputs& inputs, ModuleCollector& collector);

struct Scanned : ScanResult {
  std::unordered_map<Digest, Result<ModuleRecord>, DigestHash> contents;
  std::set<Digest> left_out;
};
// The modules that `without` trusts by their digests are left out, and are not read.
Result<Scanned> scan_records(const Inputs& inputs, const BaselineSet& without = BaselineSet({}));

Result<ModuleRecord> plain_record_of(Bytes module, ModuleReader& reader);
// With its mining traits.
Result<ModuleRecord> searched_record_of(Bytes module, ModuleReader& reader);

// Moves the readable modules and the altered files into a baseline, and lists the other modules as
// unread.
Baseline take_baseline(Scanned& scanned, const Source& source);

// "no GPU code was found", or less than that if some was not checked.
std::string_view nothing_found_remark(const ScanResult& result);

// "; 2 paths skipped", for the end of a summary.
std::string skipped_remark(const ScanResult& result);

}  // namespace cuwarden

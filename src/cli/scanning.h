#pragma once

// What `scan`, `verify`, `approve` and `revoke` share.

#include <unordered_map>

#include "cli/commands.h"
#include "scan/scan.h"
#include "verdict/judge.h"

namespace cuwarden {

struct Scanned : ScanResult {
  // For every module but those that the judge knows by their digest.
  std::unordered_map<Digest, Result<ModuleRecord>, DigestHash> contents;
};

// Scans, with progress on a terminal, and tells what was skipped.
Result<Scanned> scan_inputs(const Inputs& inputs, const Judge* judge = nullptr, Time time = {});

Verdict verdict_for(const ModuleSighting& module, const Scanned& scanned, const Judge& judge,
                    Time time);

// Moves the readable modules into a baseline, and lists the others as unread.
Baseline take_baseline(Scanned& scanned, const Source& source);

// "; 2 paths skipped", for the end of a summary.
std::string skipped_remark(const ScanResult& result);

}  // namespace cuwarden

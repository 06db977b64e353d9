#pragma once

// What `scan` and `approve --generator` make of the generators that a scan met.

#include "baseline/baseline.h"
#include "scan/scan.h"

namespace cuwarden {

// The libraries that build only their own operators.
std::set<Approval> own_operator_generators(const ScanResult& scanned);

// Says which those are, and how each compiler of the user's program would be approved.
void tell_generators(const ScanResult& scanned, const std::set<Approval>& recorded,
                     const std::string& baseline_path);

// "SITE_PACKAGES/triton" for Triton's library, and the path itself for any other file.
std::string_view approval_target(const GeneratorFile& file);

}  // namespace cuwarden

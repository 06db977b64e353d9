#pragma once

#include "baseline/review.h"
#include "cli/commands.h"

namespace cuwarden {

// Reviews what `scan` finds against the earlier baseline and the approvals that its options name.
class ScanReviewer {
 public:
  // Reads those files, so call it before the scan, which may take hours.
  static Result<ScanReviewer> open(const ScanCommandOptions& options);

  // Gives `found` the approvals that concern it, and tells what deserves a look.
  Review review(const ScanResult& scanned, Baseline& found) const;

  // The command that approves what is not approved yet, so that the same scan then passes.
  std::string approval_command(const Review& review) const;

 private:
  explicit ScanReviewer(const ScanCommandOptions& options) : options_(&options) {}

  const ScanCommandOptions* options_;
  Baseline earlier_;
  Baseline approvals_;
};

}  // namespace cuwarden

#pragma once

// Which baseline files count: signatures, expiry and serials.

#include "baseline/baseline_file.h"
#include "baseline/signature.h"

namespace cuwarden {

// The highest serial that each release of each workload has had. No serial counts as 0.
struct Serials {
  std::map<std::pair<std::string, std::string>, uint64_t> highest;

  void note(const BaselineHeader& header);
  // Fails for an edition that a later one has replaced, and whose use would bring back what the
  // later one withdrew.
  Status check(const BaselineHeader& header) const;
};

// Given keys, it refuses a baseline that none of them has signed, before it parses it.
Result<SharedBaseline> open_signed(const std::string& path, const TrustedKeys& keys);

// Opens the baselines that a command names, with a warning for each that is incomplete, expired or
// replaced. Given keys, it refuses one that has expired.
Result<std::vector<SharedBaseline>> open_baselines(const std::vector<std::string>& paths,
                                                   const std::vector<std::string>& key_paths);

Status check_not_expired(const BaselineFile& baseline);
void warn_if_incomplete(const BaselineFile& baseline);

}  // namespace cuwarden

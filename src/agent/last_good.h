#pragma once

#include "baseline/editions.h"

namespace cuwarden {

// What the agent keeps of its baselines across a restart, in last-good/ of its state folder.
struct LastGood {
  Serials serials;
  std::vector<SignedBaseline> baselines;
};

// It leaves out a copy that is damaged, or that none of `keys` has signed.
Result<LastGood> read_last_good(const std::string& state_folder, const TrustedKeys& keys);
Status write_last_good(const std::string& state_folder, const LastGood& last_good);

}  // namespace cuwarden

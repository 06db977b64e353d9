#pragma once

#include "cli/commands.h"
#include "verdict/judge.h"

namespace cuwarden {

// Opens the baselines that a check will rest on. Given keys, it refuses one that none of them has
// signed, before parsing it, and one that has expired.
Result<Judge::Baselines> open_baselines(const Reference& reference);

// "train", or "base + train" where the baselines belong to several.
std::string workloads_of(const Judge& judge);

Status check_not_expired(const std::string& path, const BaselineHeader& header);
void warn_if_incomplete(const std::string& path, const BaselineHeader& header);

}  // namespace cuwarden

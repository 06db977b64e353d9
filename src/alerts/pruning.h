#pragma once

// What goes when the store reaches a limit. Each call needs a transaction.

#include "alerts/state_folder.h"
#include "alerts/store_limits.h"
#include "baseline/baseline_file.h"

namespace cuwarden {

// Removes what is past the retention, and files that a crash left behind.
Status remove_expired(StateFolder& state, const StoreLimits& limits);

// Acknowledged alerts go first, then low ones, and then those of the workload that has most.
Status make_room_for_alert(StateFolder& state, const StoreLimits& limits);

// Frees `needed` bytes or nothing, and gives how many. It spares each open alert's first module.
Result<uint64_t> give_up_evidence(StateFolder& state, uint64_t needed);

// Notes a baseline, and keeps a copy. Copies that no alert cites make way for it, the oldest first.
Status keep_baseline(StateFolder& state, const StoreLimits& limits, const std::string& path,
                     const BaselineFile& baseline);

}  // namespace cuwarden

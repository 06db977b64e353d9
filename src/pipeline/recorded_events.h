#pragma once

#include <map>
#include <set>

#include "model/event.h"

namespace cuwarden {

// What logs hold of some workloads, with each event that repeats another left out.
struct RecordedEvents {
  std::map<std::set<std::string>, std::vector<LoadEvent>> modules;  // By their workloads.
  std::vector<Gap> gaps;
  uint64_t count = 0;
  uint64_t of_others = 0;
  uint64_t damaged = 0;              // Lines. The first few are told.
  bool lacks_trusted_loads = false;  // Some part was written with `events_level: findings`.
};

Result<RecordedEvents> read_recorded_events(const std::vector<std::string>& paths,
                                            const std::set<std::string>& workloads);

}  // namespace cuwarden

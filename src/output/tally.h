#pragma once

#include "model/event.h"

namespace cuwarden {

// How many events there were of each kind.
struct Tally {
  std::array<uint64_t, kVerdictNames.size()> verdicts{};
  uint64_t denied = 0;
  uint64_t undeclared = 0;
  uint64_t uncovered = 0;
  uint64_t lost = 0;

  void count(const EventBody& event);

  uint64_t modules() const;
  uint64_t findings() const;
  bool is_empty() const { return modules() + findings() == 0; }
  // "11 modules checked: 10 known, 1 modified; 1 finding"
  std::string describe() const;
};

}  // namespace cuwarden

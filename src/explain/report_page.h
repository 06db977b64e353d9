#pragma once

#include "explain/explanation.h"
#include "explain/html.h"

namespace cuwarden {

struct Report {
  Time time;
  std::string place;
  std::string filter;              // In words. Empty if it has every alert.
  std::vector<Analysis> analyses;  // One for each alert, the most urgent first.
  std::vector<Alert> left_out;     // These are only counted.
  // Of a fleet: its coverage, its nodes and its owners.
  std::optional<Html> overview;
  uint64_t dropped = 0;
  std::vector<std::string> baseline_faults;
};

// One page that loads nothing and runs nothing.
std::string report_page(const Report& report);

}  // namespace cuwarden

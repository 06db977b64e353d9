#pragma once

#include "explain/explanation.h"

namespace cuwarden {

struct Report {
  Time time;
  std::string folder;
  std::string filter;              // In words. Empty if it has every alert.
  std::vector<Analysis> analyses;  // One for each alert, the most urgent first.
  uint64_t dropped = 0;
  std::vector<std::string> baseline_faults;
};

// One page that loads nothing and runs nothing.
std::string report_page(const Report& report);

}  // namespace cuwarden

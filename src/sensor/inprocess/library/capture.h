#pragma once

#include <cstdint>

namespace cuwarden::sensor {

struct LoadCall {
  uint8_t api;
  bool is_path;
  uintptr_t input;  // Not to be trusted to point anywhere.
  uintptr_t driver_address;
  uintptr_t return_address;
};

// Hands the call's modules to the parent, and says whether the driver may have them.
bool report_load(const LoadCall& load);

}  // namespace cuwarden::sensor

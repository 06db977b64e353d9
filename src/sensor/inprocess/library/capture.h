#pragma once

#include <cstdint>

#include "sensor/inprocess/library/path_file.h"
#include "sensor/inprocess/protocol.h"

namespace cuwarden::sensor {

struct HookedCall {
  uint8_t api;
  const PathFile* file;  // Null unless the call takes a path.
  uintptr_t input;       // Not to be trusted to point anywhere.
  uintptr_t driver_address;
  protocol::CallSite site;
};

// Hands the call's modules to the parent, and says whether the driver may have them.
bool report_load(const HookedCall& load);

}  // namespace cuwarden::sensor

#pragma once

#include "base/bytes.h"

namespace cuwarden {

// The program carries the sensor library, so it is one file to install or bind-mount, and the two
// can never be of different versions.
Bytes sensor_library_image();

}  // namespace cuwarden

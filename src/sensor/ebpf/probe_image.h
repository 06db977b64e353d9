#pragma once

#include "base/bytes.h"

namespace cuwarden {

// The compiled programs of programs/.
Bytes probe_image();

}  // namespace cuwarden

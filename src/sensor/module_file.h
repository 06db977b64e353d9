#pragma once

#include "base/buffer.h"

namespace cuwarden {

// Adds the file of a path-based load to `buffer`, and gives the module that the driver would take.
Result<Bytes> append_module_file(Buffer& buffer, int fd, uint64_t size);

}  // namespace cuwarden

#pragma once

#include "base/file.h"

namespace cuwarden {

// Has a child of its own make a load call, with probes on `driver`, and checks
// that the very bytes arrive. Without one, a function of this program stands in for the driver.
// It looks at no other process.
Status prove_with_test_load(const FileDescriptor* driver);

}  // namespace cuwarden

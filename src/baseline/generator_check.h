#pragma once

#include "base/bytes.h"
#include "base/result.h"

namespace cuwarden {

// Fails for a file that is no library, or is one that loads whatever it is given. Approving that as
// a generator would trust all code.
Status check_generator(std::string_view path, Bytes file);

// Whether it names any of the driver's load calls, as it must in order to make one.
bool names_load_call(Bytes file);

}  // namespace cuwarden

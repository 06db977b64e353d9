#pragma once

#include <unistd.h>

#include "base/file.h"

namespace cuwarden {

// Results go to standard output, and failing to deliver them is an error.
inline Status print(std::string_view text) {
  return write_all(STDOUT_FILENO, text).about("cannot write to standard output");
}

}  // namespace cuwarden

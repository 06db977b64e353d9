#pragma once

#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

namespace cuwarden {

// "cuwarden: <message>", as one line whatever the message holds.
inline std::string headline(std::string_view message) {
  return fmt::format("cuwarden: {}\n", printable(message));
}

// If standard error is gone, there is nobody left to tell.
inline void tell(std::string_view message) {
  (void)write_all(STDERR_FILENO, headline(message));
}

}  // namespace cuwarden

#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/timestamp.h"

namespace cuwarden {

struct Process {
  pid_t pid = 0;  // As cuwarden's own namespace sees it.
  std::optional<Time> start_time;
  std::string exe;
  std::string container_id;
};

}  // namespace cuwarden

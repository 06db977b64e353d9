#pragma once

#include <set>

#include "sensor/inprocess/command.h"
#include "sensor/inprocess/protocol.h"
#include "sensor/load_handler.h"

namespace cuwarden {

struct Watched {
  Ending ending;
  std::set<std::string> gpus;
  std::set<std::string> unentered;  // Helper programs that the sensor could not enter.
};

// Runs a command with the in-process sensor in it and all that it starts.
Result<Watched> watch_command(const std::vector<std::string>& arguments, protocol::Mode mode,
                              LoadHandler& handler);

}  // namespace cuwarden

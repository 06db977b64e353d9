#pragma once

#include <cstdint>
#include <string>

namespace cuwarden {

// How a node is, as its state folder shows.
struct Heartbeat {
  bool has_agent = true;  // False for a folder that only `run` has used.
  std::string blindness;  // Why loads on it may go unchecked or untold. Empty if all is well.
  std::string status;     // The agent's, as status_record.h encodes it. Empty if there is none.
  uint64_t dropped_alerts = 0;
  std::string inventory_losses;

  bool operator==(const Heartbeat&) const = default;
};

// Fills in the first three.
Heartbeat read_heartbeat(const std::string& state_folder);

}  // namespace cuwarden

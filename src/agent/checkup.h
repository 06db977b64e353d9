#pragma once

#include "policy/agent_config.h"

namespace cuwarden {

struct Checkup {
  std::string text;  // One line for each check.
  bool has_passed = false;
};

// Tries what an agent with these settings would need: the machine, the drivers and the baselines.
Checkup check_up(const AgentConfig& config);

}  // namespace cuwarden

#pragma once

#include "policy/agent_config.h"

namespace cuwarden {

struct Checkup {
  std::string text;  // One line for each check.
  bool has_passed = false;
};

std::string checkup_line(std::string_view mark, std::string_view subject, std::string_view text);

// Tries what an agent with these settings would need: the machine, the drivers and the baselines.
Checkup check_up(const AgentConfig& config);

}  // namespace cuwarden

#pragma once

#include "policy/agent_config.h"

namespace cuwarden {

// What a running agent cannot take from a new configuration.
struct RestartNeed {
  std::vector<std::string_view> keys;
  // The other keys may rest on one of these, as `kill_undeclared` does on `baselines`.
  bool holds_back_all = false;
};
RestartNeed restart_needed_for(const AgentConfig& running, const AgentConfig& next);

// A sentence for each user whom the settings name, and whom this machine does not list.
std::vector<std::string> faults_of_user_names(const WorkloadSettings& settings);

}  // namespace cuwarden

#pragma once

#include "cli/commands.h"
#include "policy/agent_config.h"

namespace cuwarden {

// The configuration file with the flags on top.
Result<AgentConfig> settings_from(const AgentOptions& options);

// Fails unless there are baselines, and a choice about their signatures.
Status check_trust_settings(const AgentConfig& config);

}  // namespace cuwarden

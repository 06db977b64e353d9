#pragma once

#include "cli/commands.h"
#include "policy/agent_config.h"

namespace cuwarden {

// The configuration file with the flags on top.
Result<AgentConfig> settings_from(const AgentOptions& options);

}  // namespace cuwarden

#pragma once

#include <string>
#include <vector>

#include "alerts/store_limits.h"
#include "base/result.h"
#include "model/event.h"
#include "policy/settings.h"

namespace cuwarden {

enum class EventFormat { kCuwarden, kOcsf };

// A new key needs a field here and a line in `read_agent_config`.
struct AgentConfig {
  std::string baselines;
  std::vector<std::string> trust;
  bool allow_unsigned = false;
  std::string events;
  EventFormat events_format = EventFormat::kCuwarden;
  EventLevel events_level = EventLevel::kAll;
  std::string state;
  std::string state_group;  // A name or a number. Empty for none.
  std::string cgroup;
  std::vector<std::string> drivers;
  uint64_t ring_buffer = 512 << 20;
  std::string listen;  // Empty for the default.
  StoreLimits alerts;
  WorkloadSettings workloads;
  std::string rollout;  // Any text, from whoever deploys the agent.
  std::string file;     // The one that it was read from, if any.
};

Result<AgentConfig> read_agent_config(const std::string& path);

// Baselines need a choice about their signatures, and that choice and `shared` need baselines.
Status check_trust_settings(const AgentConfig& config);

}  // namespace cuwarden

#pragma once

#include "agent/status_record.h"
#include "fleet/postgres.h"

namespace cuwarden {

// Six heartbeats.
inline constexpr std::chrono::minutes kSilentAfter(3);

// The worst first. A state folder that only `run` uses is never missed, and is `kRunsOnly`.
enum class NodeCondition { kSilent, kBlind, kBehind, kWell, kRunsOnly, kRetired };
inline constexpr std::array<std::string_view, 6> kNodeConditionNames = {
    "silent", "blind", "behind", "ok", "runs_only", "retired"};

inline std::string_view name_of(NodeCondition condition) {
  return kNodeConditionNames.at(static_cast<size_t>(condition));
}

struct FleetNode {
  std::string name;
  Time last_seen;
  NodeCondition condition = NodeCondition::kWell;
  std::vector<std::string> problems;
  std::shared_ptr<const AgentStatus> status;  // Null if its agent has left none.

  bool needs_attention() const { return condition < NodeCondition::kWell; }
};

struct NodeDemands {
  std::chrono::milliseconds silent_after = kSilentAfter;
  // Without any, a node is compared with the others.
  std::vector<UsedBaseline> baselines;
};

// The worst first, and then by name.
Result<std::vector<FleetNode>> read_nodes(Postgres& postgres, const NodeDemands& demands = {});

Error no_such_node(const Postgres& postgres, const std::string& name);

// Why an answer about the fleet may lack something. Empty if every node reports.
Result<std::vector<std::string>> warnings_about_nodes(Postgres& postgres);

}  // namespace cuwarden

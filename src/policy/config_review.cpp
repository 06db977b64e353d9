#include "policy/config_review.h"

#include "base/text.h"
#include "identity/users.h"

namespace cuwarden {

RestartNeed restart_needed_for(const AgentConfig& running, const AgentConfig& next) {
  RestartNeed need;
  const auto compare = [&need](std::string_view key, const auto& before, const auto& after) {
    if (before != after) need.keys.push_back(key);
  };
  const auto& cluster = running.workloads.kubernetes;
  const auto& next_cluster = next.workloads.kubernetes;
  compare("rollout", running.rollout, next.rollout);
  compare("baselines", running.baselines, next.baselines);
  compare("kubernetes", cluster.has_value(), next_cluster.has_value());
  need.holds_back_all = !need.keys.empty();
  compare("events", running.events, next.events);
  compare("events_format", running.events_format, next.events_format);
  compare("state", running.state, next.state);
  compare("state_group", running.state_group, next.state_group);
  compare("cgroup", running.cgroup, next.cgroup);
  compare("drivers", running.drivers, next.drivers);
  compare("ring_buffer", running.ring_buffer, next.ring_buffer);
  compare("listen", running.listen, next.listen);
  compare("alerts", running.alerts, next.alerts);
  if (!cluster || !next_cluster) return need;
  compare("kubernetes.server", cluster->access.server, next_cluster->access.server);
  compare("kubernetes.token_file", cluster->access.token_file, next_cluster->access.token_file);
  compare("kubernetes.ca_file", cluster->access.ca_file, next_cluster->access.ca_file);
  compare("kubernetes.node_name", cluster->node_name, next_cluster->node_name);
  compare("kubernetes.events", cluster->posts_events, next_cluster->posts_events);
  return need;
}

std::vector<std::string> faults_of_user_names(const WorkloadSettings& settings) {
  std::set<std::string> names;
  for (const Rule& rule : settings.rules) names.insert(rule.users.begin(), rule.users.end());
  for (const auto& claims : settings.slurm.claims.value_or(std::vector<AllowedSlurmClaims>()))
    names.insert(claims.users.begin(), claims.users.end());
  std::vector<std::string> faults;
  for (const std::string& name : names) {
    if (is_pattern(name) || parse_number<uid_t>(name) || is_local_user(name)) continue;
    faults.push_back(fmt::format(
        "the settings name user {}, who is not in /etc/passwd; correct the name, or give the "
        "user's number",
        name));
  }
  return faults;
}

}  // namespace cuwarden

#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "kubernetes/api_access.h"

namespace cuwarden {

// Shell patterns, of which one must match.
using Globs = std::vector<std::string>;

// Matches a process that fits every list that is not empty.
struct Rule {
  Globs images;
  Globs units;
  Globs cgroups;
  Globs users;
  Globs namespaces;
  std::string workload;  // If empty, the tenant's label stands.
  std::optional<bool> enforce;
  std::optional<bool> kill_undeclared;
  std::optional<bool> kill_mining;
  std::vector<std::string> shared;  // Besides those of the settings.
};

struct AllowedClaims {
  Globs namespaces;
  Globs workloads;
};

struct KubernetesSettings {
  ApiAccess access;
  std::string node_name;  // If empty, $NODE_NAME.
  // The kubelet hears of a pod when we do, and then needs about a second to start it.
  std::chrono::milliseconds pod_wait = std::chrono::seconds(3);
  std::optional<std::vector<AllowedClaims>> claims;  // Without it, any claim is allowed.
  bool posts_events = false;                         // On the pod of each finding.
};

struct WorkloadSettings {
  std::string default_workload;
  bool enforce_all = false;
  Globs enforced;
  bool kill_undeclared = false;
  bool kill_mining = false;
  std::vector<std::string> shared;  // Workloads whose baselines apply to every job.
  std::vector<Rule> rules;
  Globs runtime_roots;  // The --root folders of runc, besides the usual ones.
  std::optional<KubernetesSettings> kubernetes;

  // Also those that only a rule shares.
  std::set<std::string> all_shared() const {
    std::set<std::string> names(shared.begin(), shared.end());
    for (const Rule& rule : rules) names.insert(rule.shared.begin(), rule.shared.end());
    return names;
  }
};

}  // namespace cuwarden

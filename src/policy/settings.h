#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "kubernetes/api_access.h"

namespace cuwarden {

// Shell patterns, of which one must match.
using Globs = std::vector<std::string>;

// systemd writes "\x2d" in names, so a backslash stands for itself. `flags` are those of fnmatch.
inline bool matches(const Globs& globs, const std::string& text, int flags = 0) {
  return !text.empty() && std::ranges::any_of(globs, [&](const std::string& glob) {
    return fnmatch(glob.c_str(), text.c_str(), flags | FNM_NOESCAPE) == 0;
  });
}

inline bool is_pattern(std::string_view glob) {
  return glob.find_first_of("*?[") != std::string_view::npos;
}

// Matches a process that fits every list that is not empty.
struct Rule {
  Globs images;
  Globs units;
  Globs cgroups;
  Globs users;
  Globs namespaces;
  Globs accounts;  // These two are Slurm's.
  Globs partitions;
  std::string workload;  // If empty, the tenant's label stands.
  std::optional<bool> enforce;
  std::optional<bool> kill_undeclared;
  std::optional<bool> kill_mining;
  std::vector<std::string> shared;       // Besides those of the settings.
  std::optional<bool> is_node_software;  // It has no workload, pages nobody, and is never killed.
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
  // The runtime handlers whose pods have a kernel of their own.
  Globs sandboxes = {"*kata*", "*runsc*", "*gvisor*"};
};

// A job may claim the workloads if it fits every other list that is not empty.
struct AllowedSlurmClaims {
  Globs accounts;
  Globs partitions;
  Globs users;
  Globs workloads;
};

struct SlurmSettings {
  std::string records = "/run/cuwarden/slurm";  // Where the prolog writes.
  bool needs_prolog = false;                    // Then a job without a record is undeclared.
  std::optional<std::vector<AllowedSlurmClaims>> claims;  // Without it, any claim is allowed.
};

struct WorkloadSettings {
  std::string default_workload;
  bool enforce_all = false;
  Globs enforced;
  bool kill_undeclared = false;
  bool kill_mining = false;
  std::vector<std::string> shared;  // Workloads whose baselines apply to every job.
  std::vector<Rule> rules;
  // Units that are node software. Only root can start a unit of the system.
  Globs node_services = {"nvidia-dcgm.service",          "dcgm.service",
                         "nvidia-dcgm-exporter.service", "dcgm-exporter.service",
                         "nvidia-persistenced.service",  "nvidia-fabricmanager.service"};
  Globs runtime_roots;  // The --root folders of runc, besides the usual ones.
  std::optional<KubernetesSettings> kubernetes;
  SlurmSettings slurm;

  // Also the default one and those that a rule names, where they are enforced.
  Globs all_enforced() const {
    Globs names = enforced;
    if (enforce_all && !default_workload.empty()) names.push_back(default_workload);
    for (const Rule& rule : rules) {
      if (!rule.workload.empty() && rule.enforce.value_or(enforce_all))
        names.push_back(rule.workload);
    }
    return names;
  }
  // Also those that only a rule shares.
  std::set<std::string> all_shared() const {
    std::set<std::string> names(shared.begin(), shared.end());
    for (const Rule& rule : rules) names.insert(rule.shared.begin(), rule.shared.end());
    return names;
  }
};

}  // namespace cuwarden

#pragma once

#include "policy/declarations.h"

namespace cuwarden {

// All that is known about who runs a process.
struct Identity {
  std::string cgroup;
  std::vector<std::string> users;  // Names and numbers.
  Container container;
  std::optional<Pod> pod;
  std::string claim;          // The workload that the tenant's label names.
  std::string obstacle;       // Why the claim cannot be known.
  bool is_blameless = false;  // No tenant can have caused the obstacle.
  std::optional<SlurmJob> slurm;
};

// Applies the operator's rules, then the tenant's claim, then the default. No I/O.
Declaration decide(const WorkloadSettings& settings, const Identity& identity);

}  // namespace cuwarden

#pragma once

#include "workload/declarations.h"

namespace cuwarden {

inline constexpr std::string_view kWorkloadLabel = "cuwarden.io/workload";

// All that is known about who runs a process.
struct Identity {
  std::string cgroup;
  std::vector<std::string> users;  // Names and numbers.
  Container container;
  std::optional<Pod> pod;
  std::string claim;  // The workload that the tenant's label names.
  // Why the claim cannot be known, where that is no fault of the tenant's.
  std::string obstacle;
};

// Applies the operator's rules, then the tenant's claim, then the default. No I/O.
Declaration decide(const WorkloadSettings& settings, const Identity& identity);

// The system's unit, not one that a user's or a container's own systemd runs inside it.
std::string_view unit_of(std::string_view cgroup);

}  // namespace cuwarden

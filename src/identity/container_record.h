#pragma once

#include <optional>
#include <string>

#include "model/process.h"

namespace cuwarden {

inline constexpr std::string_view kWorkloadLabel = "cuwarden.io/workload";

// What a runtime has written down about one container.
struct ContainerRecord {
  Container container;
  std::string cgroup;  // Its own. A process may be in one below it.
  std::string claim;   // The workload that its label or annotation names.
  std::optional<Pod> pod;
  std::optional<uid_t> owner;  // Who ran the runtime, if that can be told.
  std::string problem;         // Why its labels and container image could not be read.
  bool is_guess = false;       // No records were found, so this comes from its cgroup.
};

}  // namespace cuwarden

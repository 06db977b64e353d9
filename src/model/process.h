#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/timestamp.h"

namespace cuwarden {

struct Ancestor {
  pid_t pid = 0;
  std::string name;
};

struct Container {
  std::string id;  // Empty outside containers.
  std::string name;
  std::string image;
  std::string image_digest;
  bool is_unverified = false;  // A tenant could have written all this, as with a rootless runtime.
};

struct Pod {
  std::string name_space;
  std::string name;
  std::string uid;
  std::string owner;  // Its controller, such as "Job/train".
};

// The job and the step come from the cgroup, and the rest from the prolog, if one has run.
struct SlurmJob {
  std::string job;
  std::string step;  // A number, "batch", "extern" or "interactive".
  std::string user;
  std::string account;
  std::string partition;
};

struct Process {
  pid_t pid = 0;  // As cuwarden's own namespace sees it.
  std::optional<Time> start_time;
  std::string exe;
  std::optional<uid_t> uid;
  Container container;
  std::optional<Pod> pod;
  std::string cgroup;  // Of version 2.
  // The name of the user who runs it, or who started its container. Only local users have one.
  std::string user;
  // Evidence. A command line can hold secrets, so events leave these out.
  std::vector<std::string> command;
  std::vector<Ancestor> parents;  // The nearest first.
  std::optional<SlurmJob> slurm;

  // For a pod whose processes cannot be seen.
  bool is_whole_pod() const { return pod && pid == 0 && exe.empty(); }
};

}  // namespace cuwarden

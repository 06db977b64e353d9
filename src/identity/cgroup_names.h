#pragma once

// What the path of a cgroup tells. Whoever owns a cgroup chooses the names below it, so the
// outermost match always counts. No I/O.

#include <optional>
#include <string>
#include <vector>

namespace cuwarden {

// The system's unit, not one that a user's or a container's own systemd runs inside it.
std::string_view unit_of(std::string_view cgroup);

// Whether `cgroup` is `outer` or lies below it.
bool is_within(std::string_view cgroup, std::string_view outer);

// The start of `cgroup` that an OCI cgroupsPath stands for, or "". That path may be absolute,
// relative, or systemd's "slice:prefix:name".
std::string_view part_named_by(std::string_view cgroup, std::string_view cgroups_path);

// The 64-digit ids that most runtimes put in the path, the outermost first.
std::vector<std::string> container_ids_in(std::string_view cgroup);

// The uid that the kubelet puts in the path of a pod's cgroup, or "".
std::string pod_uid_in(std::string_view cgroup);

// Where slurmstepd has put a job, as in /system.slice/slurmstepd.scope/job_42/step_0/user/task_0.
struct SlurmPlace {
  std::string_view scope;  // The path up to the job.
  std::string_view job;    // "42", or the SLUID that Slurm 26.05 names the folder by.
  std::string_view step;
};
// Nothing for a scope inside another unit, where that unit's owner chooses the names.
std::optional<SlurmPlace> slurm_place_in(std::string_view cgroup);

}  // namespace cuwarden

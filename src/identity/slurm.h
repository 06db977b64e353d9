#pragma once

// Slurm jobs, by their cgroups and by the records that packaging/slurm-prolog writes.

#include <set>

#include "base/result.h"
#include "identity/cgroup_tree.h"
#include "identity/container_record.h"

namespace cuwarden {

struct SlurmRecord {
  SlurmJob job;
  std::optional<uid_t> uid;
  std::string claim;    // The workload that was declared with the job.
  std::string problem;  // Why the prolog's part is missing.
};

// `container` is the one around the cgroup, or null. A Slurm inside it is the tenant's own.
std::optional<SlurmRecord> find_slurm_job(const std::string& cgroup,
                                          const ContainerRecord* container,
                                          const CgroupTree& cgroups, const std::string& records);

Status check_slurm_records(const std::string& records);

// The jobs that have run since then, as "42 of alice", as far as their records still tell.
std::set<std::string> slurm_jobs_since(Time start, const std::string& records);

}  // namespace cuwarden

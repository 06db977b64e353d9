#pragma once

#include "identity/container_record.h"
#include "identity/pod_table.h"
#include "identity/slurm.h"
#include "model/process_ref.h"
#include "policy/policy.h"

namespace cuwarden {

// The user whose rules apply. Inside a container the tenant chooses the uid, so what counts there
// is who started it. `container` may be null, here and below.
std::optional<uid_t> user_of(const ProcessRef& process, const ContainerRecord* container);

// Puts together what the kernel, the runtime and the API server say.
Identity identify(const WorkloadSettings& settings, const std::string& cgroup,
                  std::optional<uid_t> user, const ContainerRecord* container,
                  const PodTable::Answer& pod);

void add_slurm_job(const SlurmSettings& settings, const SlurmRecord& record, Identity& identity);

}  // namespace cuwarden

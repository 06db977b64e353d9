#pragma once

#include "model/whereabouts.h"
#include "workload/container_record.h"
#include "workload/pod_table.h"
#include "workload/policy.h"

namespace cuwarden {

// Puts together what the kernel, the runtime and the API server say. `container` may be null.
Identity identify(const WorkloadSettings& settings, const Whereabouts& process,
                  const ContainerRecord* container, const PodTable::Answer& pod);

}  // namespace cuwarden

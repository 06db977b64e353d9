#pragma once

#include "identity/cgroup_tree.h"
#include "identity/container_record.h"
#include "model/process_ref.h"
#include "policy/settings.h"

namespace cuwarden {

// The outermost container around a process, from its runtime's records. It is found through the
// process's ancestors, or else in runc's state folders: the usual ones and `runtime_roots`.
std::optional<ContainerRecord> find_container(const ProcessRef& process, const CgroupTree& cgroups,
                                              const Globs& runtime_roots);

}  // namespace cuwarden

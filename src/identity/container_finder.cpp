#include "identity/container_finder.h"

#include <glob.h>

#include <array>

#include "identity/bounded_wait.h"
#include "identity/cgroup_names.h"
#include "identity/oci_records.h"
#include "identity/supervised_container.h"

namespace cuwarden {
namespace {

constexpr std::array<std::string_view, 4> kUsualRoots = {"/run/runc", "/run/containerd/runc/*",
                                                         "/run/docker/runtime-*/moby",
                                                         "/run/k3s/containerd/runc/*"};

std::vector<std::string> expand(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), GLOB_NOSORT, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  globfree(&found);
  return paths;
}

std::optional<ContainerRecord> under_verified(const std::vector<Supervisor>& supervisors,
                                              const std::string& cgroup) {
  for (const Supervisor& supervisor : supervisors) {
    if (!supervisor.is_verified) continue;
    if (auto record = supervised_container(supervisor, cgroup)) return record;
  }
  return std::nullopt;
}

// For a container that was detached, or a process that was started in it from outside.
std::optional<ContainerRecord> in_state_folders(const std::string& cgroup, Globs roots) {
  roots.insert(roots.end(), kUsualRoots.begin(), kUsualRoots.end());
  const FileView files("/");
  std::optional<RuncState> best;
  for (const std::string& root : roots) {
    for (const std::string& folder : expand(root)) {
      keep_outermost(best, find_runc_state(files, folder, cgroup));
    }
  }
  if (!best) return std::nullopt;
  best->record.owner = 0;
  auto fuller = under_verified(supervisors_of(best->init), cgroup);
  return fuller ? std::move(fuller) : std::move(best->record);
}

std::optional<ContainerRecord> under_tenants(const std::vector<Supervisor>& supervisors,
                                             const std::string& cgroup, const CgroupTree& cgroups) {
  for (const Supervisor& supervisor : supervisors) {
    if (supervisor.is_verified || supervisor.uid == 0) continue;
    auto record = within_a_second<ContainerRecord>(
        supervisor.uid, [supervisor, cgroup] { return supervised_container(supervisor, cgroup); });
    // Otherwise one user could speak for all who share a cgroup.
    if (record && cgroups.owner_of(record->cgroup) == supervisor.uid) return record;
  }
  return std::nullopt;
}

// The cgroup has a container's name, or a runtime started the process and has cleaned up since.
std::optional<ContainerRecord> guess_without_records(const ProcessRef& process,
                                                     const CgroupTree& cgroups) {
  const std::string& cgroup = process.cgroup;
  ContainerRecord record{.container = {.is_unverified = true},
                         .cgroup = cgroup,
                         .problem = "its runtime's records were not found",
                         .is_guess = true};
  if (const auto ids = container_ids_in(cgroup); !ids.empty()) {
    record.container.id = ids[0];
    record.cgroup = cgroup.substr(0, cgroup.find('/', cgroup.find(ids[0])));
    // Only that user or root can have made the cgroup. Its own owner may be the container's user.
    record.owner = cgroups.owner_of(parent_of(record.cgroup));
  } else if (!had_supervisor(process) || cgroups.exists(cgroup, process.cgroup_id)) {
    return std::nullopt;
  }
  // Only root can make a cgroup at the top.
  const std::string uid = cgroup.starts_with("/kubepods") ? pod_uid_in(record.cgroup) : "";
  if (!uid.empty()) {
    record.pod = Pod{.uid = uid};
    record.container.is_unverified = false;
  }
  return record;
}

}  // namespace

std::optional<ContainerRecord> find_container(const ProcessRef& process, const CgroupTree& cgroups,
                                              const Globs& runtime_roots) {
  const std::vector<Supervisor> supervisors = supervisors_of(process);
  auto record = under_verified(supervisors, process.cgroup);
  if (!record) record = in_state_folders(process.cgroup, runtime_roots);
  if (!record) record = under_tenants(supervisors, process.cgroup, cgroups);
  return record ? std::move(record) : guess_without_records(process, cgroups);
}

}  // namespace cuwarden

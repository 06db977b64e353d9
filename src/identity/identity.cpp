#include "identity/identity.h"

#include <algorithm>

#include "identity/users.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

void add_pod(const PodRecord& pod, Identity& identity) {
  // A static pod keeps the uid that the node knows it by, as in the kubelet's own events.
  const std::string uid = identity.pod ? identity.pod->uid : "";
  identity.pod = pod.pod;
  if (!uid.empty()) identity.pod->uid = uid;
  const PodContainer* listed = pod.find(identity.container);
  identity.claim = listed != nullptr ? listed->claim : pod.claim;
  if (listed == nullptr) return;
  Container& container = identity.container;
  container.name = listed->container.name;
  if (container.image.empty()) container.image = listed->container.image;
  // Before a restart is reported, the status is still that of the container before.
  if (listed->container.id == container.id && !listed->container.image_digest.empty()) {
    container.image_digest = listed->container.image_digest;
  }
}

}  // namespace

std::optional<uid_t> user_of(const ProcessRef& process, const ContainerRecord* container) {
  if (container == nullptr) return process.uid;
  if (container->owner) return container->owner;
  // A container's processes end before its cgroup goes. One that runs on only posed as such.
  return is_running(process.pid, process.start_ticks) ? std::optional(process.uid) : std::nullopt;
}

Identity identify(const WorkloadSettings& settings, const std::string& cgroup,
                  std::optional<uid_t> user, const ContainerRecord* container,
                  const PodTable::Answer& pod) {
  Identity identity{.cgroup = cgroup};
  if (user) {
    identity.users = names_of_user(*user);
    identity.users.push_back(std::to_string(*user));
  }
  if (container == nullptr) return identity;
  identity.container = container->container;
  identity.pod = container->pod;
  identity.claim = container->claim;
  const bool may_match_image =
      !container->container.is_unverified &&
      std::ranges::any_of(settings.rules, [](const Rule& rule) { return !rule.images.empty(); });
  if (pod.record) {
    add_pod(*pod.record, identity);
  } else if (container->pod && settings.kubernetes) {
    identity.obstacle = pod.reason;
    identity.is_blameless = !pod.is_surely_absent;
  } else if (!container->problem.empty() && !container->pod &&
             (identity.claim.empty() || may_match_image)) {
    identity.obstacle = "the container's labels could not be read: " + container->problem;
    identity.is_blameless = !container->container.is_unverified;
  }
  return identity;
}

void add_slurm_job(const SlurmSettings& settings, const SlurmRecord& record, Identity& identity) {
  SlurmJob& job = identity.slurm.emplace(record.job);
  // Slurm also knows the names of users from LDAP.
  if (!job.user.empty()) identity.users.push_back(job.user);
  if (job.user.empty() && !identity.users.empty()) job.user = identity.users.front();
  if (!record.claim.empty()) {
    identity.claim = record.claim;
    identity.obstacle.clear();
  } else if (!record.problem.empty() && settings.needs_prolog) {
    identity.obstacle = record.problem;
    identity.is_blameless = true;
  }
}

}  // namespace cuwarden

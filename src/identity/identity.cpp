#include "identity/identity.h"

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "platform/proc.h"
#include "sensor/ebpf/host_drivers.h"
#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {
namespace {

// The agent's own container image has none.
Result<std::string> machines_users() {
  const FileDescriptor root = TRY(open_host_root());
  const FileDescriptor file = TRY(open_under(root, "/etc/passwd"));
  return read_all(file.get(), 64 << 20);
}

// Only local users have names here: a static program cannot load the plug-ins for LDAP and the
// like.
std::vector<std::string> names_of(uid_t uid, const std::vector<Rule>& rules) {
  std::vector<std::string> names = {std::to_string(uid)};
  if (std::ranges::all_of(rules, [](const Rule& rule) { return rule.users.empty(); })) return names;
  const auto users = machines_users();
  if (!users) return names;
  for (const std::string_view line : split(*users, "\n")) {
    const size_t after_name = line.find(':');
    const size_t after_password = line.find(':', after_name + 1);
    if (after_password == std::string_view::npos) continue;
    if (line.substr(after_password + 1).starts_with(names[0] + ":")) {
      names.emplace_back(line.substr(0, after_name));
    }
  }
  return names;
}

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
  if (user) identity.users = names_of(*user, settings.rules);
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

}  // namespace cuwarden

#include "model/owner.h"

#include <fmt/core.h>

#include "base/text.h"

namespace cuwarden {
namespace {

// The outermost, as whoever owns a cgroup chooses the names below it.
std::string service_of(std::string_view cgroup) {
  for (const std::string_view part : split(cgroup, "/")) {
    if (part.ends_with(".slice")) continue;
    return std::string(part.ends_with(".service") && !part.starts_with("user@") ? part : "");
  }
  return "";
}

std::string user_of(const Process& process) {
  std::string number = process.uid ? fmt::format("uid {}", *process.uid) : "";
  if (process.user.empty()) return number;
  // Root starts the containers of all users, and some engines run each as its user.
  const bool is_for_another =
      !process.container.id.empty() && process.user == "root" && process.uid.value_or(0) != 0;
  return is_for_another ? number : process.user;
}

// An engine's own choice, such as "eager_turing" or 64 digits, is new at each run and tells
// nothing.
bool is_made_up(std::string_view name) {
  if (name.size() == 64) return consists_of(name, "0123456789abcdef");
  return split(name, "_").size() == 2 && consists_of(name, "abcdefghijklmnopqrstuvwxyz_");
}

}  // namespace

std::string Owner::text() const {
  std::vector<std::string> parts;
  const auto add = [&](std::string_view label, const std::string& value) {
    if (!value.empty()) parts.push_back(fmt::format("{}{}", label, value));
  };
  add("pod ", pod);
  add("job ", job);
  add(user.starts_with("uid ") ? "" : "user ", user);
  add("container ", container);
  add("image ", image);
  return join(parts, ", ");
}

Owner owner_of(const Process& process) {
  Owner owner{.image = process.container.image};
  if (const auto& pod = process.pod) {
    const std::string& name = pod->name.empty() ? pod->uid : pod->name;
    (pod->owner.empty() ? owner.pod : owner.job) =
        pod->name_space + "/" + (pod->owner.empty() ? name : pod->owner);
    return owner;
  }
  owner.user = user_of(process);
  // A notebook server runs all its users from one container image, as one uid.
  const std::string& name =
      process.container.name.empty() ? process.container.id : process.container.name;
  if (owner.image.empty() || !is_made_up(name)) owner.container = name;
  if (process.container.id.empty()) owner.job = service_of(process.cgroup);
  if (process.slurm) owner.job = "slurm/" + process.slurm->job;
  return owner;
}

}  // namespace cuwarden

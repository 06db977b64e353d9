#include "identity/cgroup_names.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace cuwarden {
namespace {

std::string_view up_to(std::string_view cgroup, std::string_view folders) {
  if (folders.empty()) return "";
  const size_t at = fmt::format("{}/", cgroup).find(fmt::format("/{}/", folders));
  return at == std::string::npos ? "" : cgroup.substr(0, at + 1 + folders.size());
}

}  // namespace

std::string_view unit_of(std::string_view cgroup) {
  for (const std::string_view part : split(cgroup, "/")) {
    if (part.ends_with(".slice")) continue;
    return part.ends_with(".service") || part.ends_with(".scope") ? part : "";
  }
  return "";
}

bool is_within(std::string_view cgroup, std::string_view outer) {
  return consume(cgroup, outer) && (cgroup.empty() || cgroup.starts_with('/'));
}

std::string_view part_named_by(std::string_view cgroup, std::string_view cgroups_path) {
  const size_t first = cgroups_path.find(':');
  const size_t last = cgroups_path.rfind(':');
  if (first != last) {
    const std::string_view prefix = cgroups_path.substr(first + 1, last - first - 1);
    const std::string_view name = cgroups_path.substr(last + 1);
    const std::string unit =
        name.ends_with(".slice") ? std::string(name) : fmt::format("{}-{}.scope", prefix, name);
    if (const std::string_view part = up_to(cgroup, unit); !part.empty()) return part;
  }
  return up_to(cgroup, join(split(cgroups_path, "/"), "/"));
}

std::vector<std::string> container_ids_in(std::string_view cgroup) {
  std::vector<std::string> ids;
  for (const std::string_view word : split(cgroup, "/-.:")) {
    if (word.size() == 64 && consists_of(word, "0123456789abcdef")) ids.emplace_back(word);
  }
  return ids;
}

std::string pod_uid_in(std::string_view cgroup) {
  bool is_kubelets = false;
  for (std::string_view part : split(cgroup, "/")) {
    is_kubelets |= part.find("kubepods") != std::string_view::npos;
    const size_t at = part.rfind("pod");
    if (!is_kubelets || at == std::string_view::npos) continue;
    part.remove_prefix(at + 3);
    std::string uid(part.substr(0, part.find('.')));
    std::ranges::replace(uid, '_', '-');
    // A static pod has a hash in its place, without dashes.
    if (uid.size() >= 32 && consists_of(uid, "0123456789abcdef-")) return uid;
  }
  return "";
}

std::optional<SlurmPlace> slurm_place_in(std::string_view cgroup) {
  constexpr std::string_view kScope = "slurmstepd.scope/";
  constexpr size_t kSluidSize = 14;
  const size_t at = cgroup.find(kScope);
  if (at == std::string_view::npos) return std::nullopt;
  SlurmPlace place{cgroup.substr(0, at + kScope.size() - 1)};
  for (const std::string_view unit : {".service/", ".scope/"}) {
    if (place.scope.find(unit) != std::string_view::npos) return std::nullopt;
  }
  const auto below = split(cgroup.substr(place.scope.size()), "/");
  if (below.empty()) return std::nullopt;
  place.job = below[0];
  const bool is_sluid = place.job.size() == kSluidSize && place.job.starts_with('s') &&
                        consists_of(place.job.substr(1), "0123456789ABCDEFGHJKMNPQRSTVWXYZ");
  if (!is_sluid && !(consume(place.job, "job_") && consists_of(place.job, "0123456789")))
    return std::nullopt;
  if (std::string_view step = below.size() > 1 ? below[1] : ""; consume(step, "step_"))
    place.step = step;
  return place;
}

}  // namespace cuwarden

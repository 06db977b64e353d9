#include "identity/oci_records.h"

#include <functional>

#include "base/json_reader.h"
#include "base/text.h"
#include "identity/cgroup_names.h"

namespace cuwarden {
namespace {

using Annotations = std::function<std::string(std::string_view)>;

struct CriKeys {
  std::string_view name_space, pod, uid, container, image;
};
constexpr CriKeys kContainerdKeys = {
    "io.kubernetes.cri.sandbox-namespace", "io.kubernetes.cri.sandbox-name",
    "io.kubernetes.cri.sandbox-uid", "io.kubernetes.cri.container-name",
    "io.kubernetes.cri.image-name"};
constexpr CriKeys kCriOKeys = {"io.kubernetes.pod.namespace", "io.kubernetes.pod.name",
                               "io.kubernetes.pod.uid", "io.kubernetes.container.name",
                               "io.kubernetes.cri-o.ImageName"};

ContainerRecord record_of(const std::string& id, std::string_view cgroup, const Annotations& get) {
  ContainerRecord record{.container = {id}, .cgroup = std::string(cgroup)};
  record.claim = get(kWorkloadLabel);
  // A pod's own annotations may be copied here, so a runtime's keys count only under that runtime.
  // No tenant knows the id in time to forge this one.
  const bool is_cri_o = get("io.kubernetes.cri-o.ContainerID") == id;
  const CriKeys& keys = is_cri_o ? kCriOKeys : kContainerdKeys;
  Pod pod{get(keys.name_space), get(keys.pod), pod_uid_in(cgroup)};
  if (pod.uid.empty()) pod.uid = get(keys.uid);
  if (pod.uid.empty() && (pod.name_space.empty() || pod.name.empty())) return record;
  record.pod = std::move(pod);
  record.container.name = get(keys.container);
  record.container.image = get(keys.image);
  record.container.image_digest =
      pinned_digest(is_cri_o ? get("io.kubernetes.cri-o.ImageRef") : record.container.image);
  return record;
}

}  // namespace

std::optional<Bundle> read_bundle(std::string_view json, const std::string& id,
                                  std::string_view cgroup) {
  JsonDocument document;
  const auto config = document.parse(json);
  if (!config) return std::nullopt;
  const std::string_view path = config->object("linux").text("cgroupsPath");
  const std::string_view own = part_named_by(cgroup, path.empty() ? id : path);
  if (own.empty()) return std::nullopt;
  const JsonObject annotations = config->object("annotations");
  const auto get = [&](std::string_view key) { return std::string(annotations.text(key)); };
  return Bundle{record_of(id, own, get), std::string(config->object("root").text("path"))};
}

std::optional<RuncState> read_runc_state(std::string_view json, const std::string& cgroup) {
  JsonDocument document;
  const auto state = document.parse(json);
  if (!state) return std::nullopt;
  // Version 2 has no controller's name. runc knows only these two places for it.
  std::string_view own = state->object("cgroup_paths").text("");
  if (!consume(own, "/sys/fs/cgroup")) return std::nullopt;
  if (!is_within(cgroup, own)) consume(own, "/unified");
  if (own.empty() || !is_within(cgroup, own)) return std::nullopt;
  const std::vector<std::string> labels = state->object("config").texts("labels");
  const auto get = [&](std::string_view key) {
    for (std::string_view label : labels) {
      if (consume(label, key) && consume(label, "=")) return std::string(label);
    }
    return std::string();
  };
  return RuncState{record_of(std::string(state->text("id")), own, get),
                   {.pid = static_cast<pid_t>(state->number("init_process_pid")),
                    .start_ticks = state->number("init_process_start"),
                    .cgroup = cgroup}};
}

std::string pinned_digest(std::string_view image) {
  const size_t at = image.find("@sha256:");
  return at == std::string_view::npos ? "" : std::string(image.substr(at + 1));
}

}  // namespace cuwarden

#include "identity/pod_record.h"

#include <algorithm>

#include "base/text.h"
#include "identity/container_record.h"
#include "identity/oci_records.h"

namespace cuwarden {
namespace {

// The container's name follows. As the part after the slash it may have its full 63 characters.
constexpr std::string_view kContainerAnnotation = "workload.cuwarden.io/";
constexpr size_t kMaxTextSize = 1024;

// For Kata, the resource is nvidia.com/pgpu or is named after the card.
bool asks_for_gpu(const JsonObject& container) {
  const JsonObject limits = container.object("resources").object("limits");
  return std::ranges::any_of(limits.names(), [&](std::string_view name) {
    return name.starts_with("nvidia.com/") && limits.text(name) != "0";
  });
}

void add_status(const JsonObject& status, PodRecord& record) {
  for (PodContainer& each : record.containers) {
    if (each.container.name != status.text("name")) continue;
    const std::string_view id = status.text("containerID");  // "containerd://ID"
    each.container.id = id.substr(id.rfind('/') + 1);
    each.container.image_digest = pinned_digest(status.text("imageID"));
  }
}

}  // namespace

const PodContainer* PodRecord::find(const Container& container) const {
  for (const PodContainer& each : containers) {
    if (each.container.id == container.id || each.container.name == container.name) return &each;
  }
  return nullptr;
}

PodRecord read_pod(const JsonObject& object) {
  const JsonObject metadata = object.object("metadata");
  const JsonObject annotations = metadata.object("annotations");
  PodRecord record;
  record.pod.name_space = metadata.text("namespace");
  record.pod.name = metadata.text("name");
  record.pod.uid = metadata.text("uid");
  for (const JsonObject& owner : metadata.objects("ownerReferences")) {
    if (!owner.optional_flag("controller")) continue;
    record.pod.owner =
        shorten(fmt::format("{}/{}", owner.text("kind"), owner.text("name")), kMaxTextSize);
  }
  record.mirror_of = shorten(annotations.text("kubernetes.io/config.mirror"), kMaxTextSize);
  record.claim = metadata.object("labels").text(kWorkloadLabel);
  record.runtime_class = object.object("spec").text("runtimeClassName");
  // What device a claim stands for is not written in the pod.
  record.may_have_gpu = !object.object("spec").objects("resourceClaims").empty();
  const std::string_view phase = object.object("status").text("phase");
  record.has_ended = phase == "Succeeded" || phase == "Failed";
  for (const auto* list : {"containers", "initContainers", "ephemeralContainers"}) {
    for (const JsonObject& spec : object.object("spec").objects(list)) {
      record.may_have_gpu = record.may_have_gpu || asks_for_gpu(spec);
      const std::string name(spec.text("name"));
      const std::string_view own = annotations.text(std::string(kContainerAnnotation) + name);
      record.containers.push_back(
          {{.name = name, .image = shorten(spec.text("image"), kMaxTextSize)},
           own.empty() ? record.claim : shorten(own, kMaxTextSize)});
    }
  }
  for (const auto* list :
       {"containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"}) {
    for (const JsonObject& status : object.object("status").objects(list))
      add_status(status, record);
  }
  return record;
}

}  // namespace cuwarden

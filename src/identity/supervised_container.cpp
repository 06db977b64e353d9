#include "identity/supervised_container.h"

#include <filesystem>
#include <thread>

#include "base/text.h"
#include "identity/cgroup_names.h"
#include "identity/engines.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxTextSize = 1024;

// One look at one supervisor's files.
class ContainerLookup {
 public:
  ContainerLookup(const Supervisor& supervisor, const std::string& cgroup)
      : supervisor_(supervisor), cgroup_(cgroup), files_(proc_path(supervisor.pid, "root")) {}

  // A shim works in its first container's bundle. Those of a pod's other containers lie beside it.
  std::optional<ContainerRecord> of_shim() const {
    const std::string bundles = parent_of(working_folder());
    const std::string first = supervisor_.option("-id");
    auto found = bundle_in(bundles + "/" + first, first);
    for (const std::string& id : container_ids_in(cgroup_)) {
      if (id != first) keep_outermost(found, bundle_in(fmt::format("{}/{}", bundles, id), id));
    }
    if (!found) return std::nullopt;
    const std::string name_space = supervisor_.option("-namespace");
    return completed(found->record, [&](ContainerRecord& record) {
      if (name_space.starts_with("moby")) return add_docker_details(files_, found->rootfs, record);
      return add_containerd_details(files_, supervisor_.option("-address"), name_space, record);
    });
  }

  std::optional<ContainerRecord> of_conmon() const {
    const std::string id = supervisor_.option("-c");
    std::string bundle = supervisor_.option("-b");
    // `podman exec` has a folder of its own inside the bundle.
    if (!files_.locate(bundle + "/config.json")) bundle = parent_of(bundle);
    const auto found = bundle_in(bundle, id);
    if (!found) return std::nullopt;
    return completed(found->record, [&](ContainerRecord& record) -> Status {
      // CRI-O puts all that is needed into annotations.
      return record.pod ? Ok{} : add_podman_details(files_, bundle, record);
    });
  }

  std::optional<ContainerRecord> of_runc() const {
    std::string root = supervisor_.option("--root");
    if (root.empty()) {
      root = supervisor_.uid == 0 ? "/run/runc" : fmt::format("/run/user/{}/runc", supervisor_.uid);
    }
    if (auto state = find_runc_state(files_, root, cgroup_))
      return marked(std::move(state->record));
    // A relative --root cannot be followed, since runc has moved on into the bundle.
    if (supervisor_.command.empty()) return std::nullopt;
    const auto found = bundle_in(working_folder(), supervisor_.command.back());
    return found ? std::optional(found->record) : std::nullopt;
  }

 private:
  std::string working_folder() const {
    const auto folder = read_link(proc_path(supervisor_.pid, "cwd"));
    return folder ? *folder : "";
  }

  ContainerRecord marked(ContainerRecord record) const {
    record.owner = supervisor_.uid;
    if (!supervisor_.is_verified) {
      record.container = {.id = record.container.id, .is_unverified = true};
      record.pod.reset();
    }
    return record;
  }

  std::optional<Bundle> bundle_in(const std::string& folder, const std::string& id) const {
    const auto config = files_.read(folder + "/config.json");
    auto bundle = config && !id.empty() ? read_bundle(*config, id, cgroup_) : std::nullopt;
    if (bundle) bundle->record = marked(std::move(bundle->record));
    return bundle;
  }

  template <class AddDetails>
  static ContainerRecord completed(ContainerRecord record, AddDetails add_details) {
    // An engine may be in the middle of a write.
    for (int attempt = 1;; ++attempt) {
      const Status status = add_details(record);
      if (status) return record;
      if (attempt == 3 || record.container.is_unverified) {
        record.problem = status.error().message;
        return record;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }

  const Supervisor& supervisor_;
  const std::string& cgroup_;
  FileView files_;
};

}  // namespace

std::optional<ContainerRecord> supervised_container(const Supervisor& supervisor,
                                                    const std::string& cgroup) {
  const ContainerLookup lookup(supervisor, cgroup);
  auto record = supervisor.kind == Supervisor::Kind::kShim     ? lookup.of_shim()
                : supervisor.kind == Supervisor::Kind::kConmon ? lookup.of_conmon()
                                                               : lookup.of_runc();
  if (!record) return std::nullopt;
  // These are kept for as long as the container runs, and go into every event.
  Container& container = record->container;
  for (std::string* text : {&container.id, &container.name, &container.image,
                            &container.image_digest, &record->claim, &record->problem}) {
    *text = shorten(*text, kMaxTextSize);
  }
  return record;
}

std::optional<RuncState> find_runc_state(const FileView& files, const std::string& root,
                                         const std::string& cgroup) {
  const auto folder = files.locate(root);
  if (!folder) return std::nullopt;
  std::optional<RuncState> running;
  std::optional<RuncState> stopped;
  std::error_code error;
  for (std::filesystem::directory_iterator item(own_descriptor_path(folder->get()), error), end;
       item != end; item.increment(error)) {
    const auto text = files.read(root / item->path().filename() / "state.json");
    auto state = text ? read_runc_state(*text, cgroup) : std::nullopt;
    if (!state) continue;
    // A stopped container's state stays until it is deleted, and its cgroup may serve another.
    auto& best = is_running(state->init.pid, state->init.start_ticks) ? running : stopped;
    keep_outermost(best, std::move(state));
  }
  return running ? running : stopped;
}

}  // namespace cuwarden

// What the files on disk say about a module that is not the baseline's.

#include <unistd.h>

#include "explain/explainer.h"
#include "explain/installed_package.h"
#include "platform/host_name.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

// A file that was put right after the load says nothing about what was loaded.
bool has_changed_since(const std::string& path, Time time) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return true;
  return time_of(status.st_ctim) > time;
}

// A path means what it did to the process only on its host, and inside its container.
Result<std::string> locate(const SeenProcess& seen, const std::string& path) {
  if (seen.host != host_name()) return fail("the file is on the host {}", seen.host);
  const Process& process = seen.process;
  const Process running = describe_process(process.pid);
  // Start times are reckoned from the time of boot, which moves when the clock is set.
  const bool still_runs =
      running.start_time && process.start_time &&
      std::chrono::abs(*running.start_time - *process.start_time) <= std::chrono::seconds(2);
  const std::string root = proc_path(process.pid, "root");
  if (still_runs && access(root.c_str(), X_OK) == 0) {
    return path.starts_with('/') ? root + path : proc_path(process.pid, "cwd/") + path;
  }
  if (process.container.id.empty() ||
      process.container.id == describe_process(getpid()).container.id)
    return path;
  // A notebook's server outlives its kernels.
  for (const pid_t pid : path.starts_with('/') ? list_processes() : std::vector<pid_t>()) {
    const Process other = describe_process(pid);
    const bool is_beside =
        other.container.id == process.container.id && other.cgroup == process.cgroup;
    if (is_beside && access(proc_path(pid, "root").c_str(), X_OK) == 0)
      return proc_path(pid, "root") + path;
  }
  return fail("the file is inside a container that has ended");
}

}  // namespace

Result<std::string> Explainer::path_from_here(const Explanation& explanation,
                                              const std::string& path) {
  if (explanation.process) return locate(*explanation.process, path);
  if (explanation.alert == 0) return path;
  return fail("its process is not among those that the alert lists");
}

std::optional<NewPackage> Explainer::find_new_package(const Analysis& analysis) {
  const auto is_ordinary = [](const auto& cause) {
    return cause.first == Cause::kNewCode || cause.first == Cause::kUndeclared ||
           cause.first == Cause::kTamperingOrRebuild;
  };
  const std::optional<Alert>& alert = analysis.alert;
  if (!alert || alert->is_low || alert->unlisted != 0 || analysis.explanations.empty() ||
      !std::ranges::all_of(analysis.causes, is_ordinary)) {
    return std::nullopt;
  }
  const Explanation& first = analysis.explanations.front();
  const auto path = path_from_here(first, first.seen.module.path);
  if (first.seen.module.path.empty() || !path) return std::nullopt;
  auto package = installed_package_of(*path);
  const auto modules = package ? store_.modules_of(alert->id, kMaxListedModules) : Error{};
  if (!package || !modules) return std::nullopt;
  // A package must not excuse a patch that was made in memory, nor what nobody could look into.
  for (const SeenModule& seen : *modules) {
    const auto found = files_.find(*path, seen.module.digest.value_or(Digest{}), seen.module.size);
    if (!found || !*found || !seen.not_examined.empty()) return std::nullopt;
  }
  for (const Explanation& explanation : analysis.explanations) {
    if (explanation.nearest && explanation.nearest->source.package == package->name)
      package->earlier_version = explanation.nearest->source.version;
  }
  // Other code under the same version is no upgrade.
  return package->earlier_version == package->version ? std::nullopt : package;
}

void Explainer::look_at_own_file(const Explanation& explanation, Nearest& nearest,
                                 uint64_t original_size) {
  const ModuleFacts& module = explanation.seen.module;
  const auto conclude = [&](OnDisk state, std::string detail) {
    nearest.on_disk = state;
    nearest.on_disk_detail = std::move(detail);
  };
  // Some libraries copy or unpack a module before they load it.
  const bool has_file = !module.path.empty();
  const std::string& path = has_file ? module.path : nearest.source.path;
  if (has_file) {
    conclude(OnDisk::kNotChecked, path + " now holds neither this module nor the baseline's");
  } else if (module.origin == Origin::kMemory) {
    conclude(OnDisk::kNoFile, "it was loaded from memory that no file backs");
  } else {
    conclude(OnDisk::kNotChecked, "it is not known where it was loaded from");
  }
  if (path.empty() || !module.digest) return;
  const auto located = path_from_here(explanation, path);
  const auto same = located ? files_.find(*located, *module.digest, module.size) : located.error();
  if (!same) {
    if (has_file) conclude(OnDisk::kNotChecked, same.error().message);
    return;
  }
  if (*same) {
    return conclude(OnDisk::kFileDiffers, fmt::format("{} holds the changed module, at offset {}",
                                                      path, (*same)->offset));
  }
  const auto original = files_.find(*located, nearest.digest, original_size);
  if (!original || !*original) return;
  if (!has_file) {
    nearest.on_disk_detail += fmt::format("; {} still holds the baseline's module", path);
  } else if (module.origin != Origin::kMapping ||
             has_changed_since(*located, explanation.seen.time)) {
    conclude(OnDisk::kNotChecked,
             path + " holds the baseline's module now, but has changed since the load");
  } else {
    conclude(OnDisk::kOnlyInMemory,
             fmt::format("{} still holds the baseline's module, at offset {}", path,
                         (*original)->offset));
  }
}

void Explainer::look_at_files(Explanation& explanation, Nearest& nearest,
                              const ModuleRecord& original) {
  if (!explanation.holders.empty()) {
    nearest.on_disk_detail = "another baseline has the module";
    return;
  }
  look_at_own_file(explanation, nearest, original.size);
  if (!explanation.was_read) return;

  // The digest proves a copy right, wherever it is found.
  std::vector<std::pair<std::string, std::string>> candidates;
  candidates.reserve(options_.originals.size());
  for (const std::string& path : options_.originals) candidates.emplace_back(path, path);
  const auto consider = [&](const std::string& path) {
    if (path.empty()) return;
    if (const auto located = path_from_here(explanation, path))
      candidates.emplace_back(path, *located);
    candidates.emplace_back(path, path);
  };
  consider(explanation.seen.module.path);
  for (const Source& source : original.sources) consider(source.path);
  for (const auto& [name, path] : candidates) {
    const auto found = files_.find(path, nearest.digest, original.size);
    if (!found || !*found) continue;
    const auto bytes = bytes_of(explanation);
    auto changes = bytes ? byte_changes((*found)->bytes, *bytes) : bytes.error();
    if (!changes)
      return explanation.notes.push_back("the bytes were not compared: " + changes.error().message);
    nearest.original = name;
    nearest.changes = std::move(*changes);
    return;
  }
  if (!options_.originals.empty())
    explanation.notes.emplace_back("no file given with --original holds the baseline's module");
}

}  // namespace cuwarden

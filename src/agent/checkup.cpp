#include "agent/checkup.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "agent/baseline_folder.h"
#include "agent/trials.h"
#include "alerts/state_folder.h"
#include "base/text.h"
#include "identity/container_finder.h"
#include "identity/slurm.h"
#include "identity/supervisor.h"
#include "identity/users.h"
#include "platform/proc.h"
#include "policy/config_review.h"
#include "sensor/ebpf/host_drivers.h"
#include "sensor/ebpf/mapping_watch.h"
#include "sensor/ebpf/privileges.h"
#include "sensor/ebpf/test_load.h"

namespace cuwarden {
namespace {

class Checklist {
 public:
  void pass(std::string_view subject, std::string_view text) { add("ok", subject, text); }
  void warn(std::string_view subject, std::string_view text) { add("warning", subject, text); }
  void fail(std::string_view subject, std::string_view text) {
    add("FAILED", subject, text);
    ++failures_;
  }
  bool check(std::string_view subject, const Status& status, std::string_view text) {
    status ? pass(subject, text) : fail(subject, status.error().message);
    return static_cast<bool>(status);
  }

  Checkup finish() const { return {text_, failures_ == 0}; }

 private:
  void add(std::string_view mark, std::string_view subject, std::string_view text) {
    text_ += checkup_line(mark, subject, text);
  }

  std::string text_;
  unsigned failures_ = 0;
};

Status check_kernel(const utsname& names) {
  const auto parts = split(names.release, ".-");
  const auto number = [&](size_t i) {
    return i < parts.size() ? parse_number<int>(parts[i]).value_or(0) : 0;
  };
  if (access("/sys/kernel/btf/vmlinux", F_OK) != 0) {
    return fail(
        "there is no /sys/kernel/btf/vmlinux; use a kernel with CONFIG_DEBUG_INFO_BTF, and mount "
        "/sys");
  }
  // Enterprise kernels have newer features under older numbers, so only the probes can tell.
  if (std::pair(number(0), number(1)) < std::pair(6, 1) && !Probes::load({.pid = -1}, 1 << 20)) {
    return fail("the agent needs Linux 6.1 or later, and this is {}; `cuwarden run` works on any",
                names.release);
  }
  return Ok{};
}

// Those that run now are the best test of the runtimes that this machine has.
void check_running_containers(Checklist& list, Probes& probes, const AgentConfig& config) {
  const CgroupTree cgroups;
  std::set<uint64_t> seen;
  size_t identified = 0;
  for (const pid_t pid : list_processes()) {
    const auto described = probes.describe(pid);
    const ProcessRef process = described ? seen_process(*described).ref : ProcessRef();
    if (!had_supervisor(process) || !seen.insert(process.cgroup_id).second) continue;
    const auto record = find_container(process, cgroups, config.workloads.runtime_roots);
    if (!record || !is_running(pid, process.start_ticks)) continue;
    identified += record->problem.empty() ? 1 : 0;
    if (record->problem.empty()) continue;
    const std::string text = fmt::format(
        "the labels of process {}'s container cannot be read: {}; start its engine, or stop it",
        pid, record->problem);
    // A tenant can spoil its own records.
    record->container.is_unverified ? list.warn("containers", text) : list.fail("containers", text);
  }
  if (identified != 0)
    list.pass("containers", counted(identified, "running container") + " identified");
}

Status try_probes(Probes& probes, const AgentConfig& config) {
  TRY(MappingWatch::open({config.cgroup}));
  TRY(probes.watch_restores());
  TRY(probes.list_device_holders());
  return Ok{};
}

bool check_machine(Checklist& list, const AgentConfig& config) {
  utsname names{};
  uname(&names);
  const bool has_kernel =
      list.check("kernel", check_kernel(names), fmt::format("Linux {}, with BTF", names.release));
  const bool has_privileges = list.check("privileges", check_privileges(), "enough for the probes");
  if (!has_kernel || !has_privileges) return false;
  for (const std::string& missing : missing_lesser_privileges())
    list.warn("privileges", "grant " + missing);
  if (!is_in_first_pid_namespace() && config.cgroup.empty()) {
    list.fail("processes",
              "this is a PID namespace of its own; use the host's (hostPID, --pid=host)");
  }
  for (const Trial& trial : try_machine()) {
    if (trial.was_tried) list.check(trial.subject, trial.outcome, trial.success);
    if (!trial.was_tried) list.warn(trial.subject, "not tried: " + trial.outcome.error().message);
  }
  if (const Status reached = check_host_root(); !reached)
    list.warn("host", reached.error().message);
  const auto probes = Probes::load({config.cgroup}, 1 << 20);
  if (!list.check("probes", probes ? try_probes(**probes, config) : probes.error(),
                  "the kernel accepts them"))
    return false;
  check_running_containers(list, **probes, config);
  return true;
}

void check_loads(Checklist& list, const AgentConfig& config) {
  auto loads = TestLoads::prepare();
  if (!loads) return list.fail("test load", loads.error().message);
  const ScratchFolder scratch;
  if (const auto& folder = scratch.path()) {
    list.check("path load", loads->prove_by_path(*folder),
               "a module was read from the file that a call named");
  } else {
    list.warn("path load", "not tried: " + folder.error().message);
  }
  std::vector<InstalledDriver> drivers = open_installed_drivers();
  for (const std::string& path : config.drivers) {
    auto file = open_named_driver(path);
    file ? drivers.push_back({path, std::move(*file)}) : list.fail("driver", file.error().message);
  }
  for (const auto& [path, file] : drivers) {
    list.check("driver", loads->prove_from_memory(&file).about(path),
               path + ": a test load was seen, byte for byte");
  }
  if (!drivers.empty()) return;
  list.warn("driver",
            "there is none in the usual places; the agent finds one once a process maps it, or "
            "name it with --driver");
  list.check("test load", loads->prove_from_memory(nullptr),
             "seen, byte for byte, with a stand-in for the driver");
}

void check_baselines(Checklist& list, const AgentConfig& config) {
  constexpr std::string_view kWithoutBaselines = "every module will be examined as undeclared";
  if (const Status chosen = check_trust_settings(config); !chosen)
    return list.fail("baselines", chosen.error().message);
  std::set<std::string> named = {config.workloads.default_workload};
  for (const Rule& rule : config.workloads.rules) named.insert(rule.workload);
  BaselineFolder folder(config, [&](const Notice& notice) {
    const bool is_about_workload = notice.path.empty() && !notice.workload.empty();
    if (is_about_workload) named.erase(notice.workload);
    if (is_about_workload) return list.fail("baselines", notice.reason);
    if (notice.path.empty()) return list.warn("baselines", notice.reason);
    const std::string text = notice.path + ": " + notice.reason;
    notice.is_fault ? list.fail("baseline", text + "; replace it, and sign it again")
                    : list.pass("baseline", text);
  });
  if (const Status loaded = folder.load(BaselineFolder::Use::kLookOnly); !loaded)
    return list.fail("baselines", loaded.error().message);
  if (folder.in_use().empty() && config.baselines.empty())
    list.pass("baselines", fmt::format("there are none, so {}", kWithoutBaselines));
  if (folder.in_use().empty() && !config.baselines.empty()) {
    list.warn("baselines", fmt::format("{} has none that can be used, so {}; make one with "
                                       "`cuwarden scan`",
                                       config.baselines, kWithoutBaselines));
  }
  if (config.allow_unsigned)
    list.warn("baselines", "their signatures are not checked; use --trust");
  for (const std::string& workload : named) {
    if (workload.empty() || folder.judges().has_baseline_for(workload)) continue;
    list.fail("baselines",
              fmt::format("the settings name workload {}, which has none; add one", workload));
  }
}

Status check_writable_path(std::filesystem::path path) {
  std::error_code ignored;
  path = std::filesystem::absolute(path, ignored);
  while (!std::filesystem::exists(path, ignored) && path.has_relative_path())
    path = path.parent_path();
  if (access(path.c_str(), W_OK) != 0) return system_error(path.native());
  return Ok{};
}

Status check_state(const std::string& folder) {
  TRY(check_writable_path(folder));
  auto state = TRY(StateFolder::open(folder));
  return state ? state->database.check_whole() : Ok{};
}

}  // namespace

std::string checkup_line(std::string_view mark, std::string_view subject, std::string_view text) {
  return fmt::format("{:<8}{:<12}{}\n", mark, subject, printable(text));
}

Checkup check_up(const AgentConfig& config) {
  Checklist list;
  if (check_machine(list, config)) {
    check_loads(list, config);
  } else {
    list.warn("test load", "not tried; mend the above first");
  }
  check_baselines(list, config);
  if (const SlurmSettings& slurm = config.workloads.slurm; slurm.needs_prolog) {
    const Status found = check_slurm_records(slurm.records);
    found ? list.pass("slurm", "the prolog has written to " + slurm.records)
          : list.warn("slurm", found.error().message);
  }
  // Slurm also names users who come from LDAP.
  for (const std::string& fault : faults_of_user_names(config.workloads))
    config.workloads.slurm.needs_prolog ? list.warn("users", fault) : list.fail("users", fault);
  if (!config.events.empty() && config.events != "-")
    list.check("events", check_writable_path(config.events), config.events + " can be written");
  list.check("state", check_state(config.state), config.state + " can be written");
  if (!config.state_group.empty()) {
    const auto group = id_of_group(config.state_group);
    list.check("state", group ? Status(Ok{}) : group.error(),
               fmt::format("group {} will be able to read it", config.state_group));
  }
  return list.finish();
}

}  // namespace cuwarden

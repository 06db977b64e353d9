#include "agent/checkup.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "agent/baseline_folder.h"
#include "alerts/state_folder.h"
#include "base/text.h"
#include "platform/proc.h"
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
    text_ += fmt::format("{:<8}{:<12}{}\n", mark, subject, printable(text));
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
  const auto probes = Probes::load({config.cgroup}, 1 << 20);
  const auto watch = probes ? MappingWatch::open({config.cgroup}) : probes.error();
  return list.check("probes", watch ? Status(Ok{}) : watch.error(), "the kernel accepts them");
}

void check_drivers(Checklist& list, const AgentConfig& config) {
  std::vector<InstalledDriver> drivers = open_installed_drivers();
  for (const std::string& path : config.drivers) {
    auto file = open_regular_file(path);
    file ? drivers.push_back({path, std::move(*file)}) : list.fail("driver", file.error().message);
  }
  for (const auto& [path, file] : drivers) {
    list.check("driver", prove_with_test_load(&file).about(path),
               path + ": a test load was seen, byte for byte");
  }
  if (!drivers.empty()) return;
  list.warn("driver",
            "there is none in the usual places; the agent finds one once a process maps it, or "
            "name it with --driver");
  list.check("test load", prove_with_test_load(nullptr),
             "seen, byte for byte, with a stand-in for the driver");
}

void check_baselines(Checklist& list, const AgentConfig& config) {
  constexpr std::string_view kWithoutBaselines = "every module will be examined as undeclared";
  if (const Status chosen = check_trust_settings(config); !chosen)
    return list.fail("baselines", chosen.error().message);
  BaselineFolder folder(config, [&](const Notice& notice) {
    const bool is_about_workload = notice.path.empty() && !notice.workload.empty();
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
  std::set<std::string> named = {config.workloads.default_workload};
  for (const Rule& rule : config.workloads.rules) named.insert(rule.workload);
  for (const std::string& workload : named) {
    if (workload.empty() || folder.judges().has_baseline_for(workload)) continue;
    list.fail("baselines",
              fmt::format("the settings name workload {}, which has none; add one", workload));
  }
}

Status check_writable(std::filesystem::path path) {
  std::error_code ignored;
  path = std::filesystem::absolute(path, ignored);
  while (!std::filesystem::exists(path, ignored) && path.has_relative_path())
    path = path.parent_path();
  if (access(path.c_str(), W_OK) != 0) return system_error(path.native());
  return Ok{};
}

Status check_state(const std::string& folder) {
  TRY(check_writable(folder));
  auto state = TRY(StateFolder::open(folder));
  return state ? state->database.check_whole() : Ok{};
}

}  // namespace

Checkup check_up(const AgentConfig& config) {
  Checklist list;
  if (check_machine(list, config)) {
    check_drivers(list, config);
  } else {
    list.warn("test load", "not tried; mend the above first");
  }
  check_baselines(list, config);
  list.check("state", check_state(config.state), config.state + " can be written");
  return list.finish();
}

}  // namespace cuwarden

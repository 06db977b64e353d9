#include "identity/supervisor.h"

#include <linux/capability.h>

#include <algorithm>

#include "base/text.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxProcFileSize = 1 << 20;
constexpr size_t kMaxDepth = 1024;
constexpr size_t kMaxSupervisors = 8;

std::optional<Supervisor::Kind> kind_named(std::string_view name) {
  if (name.starts_with("containerd-shim")) return Supervisor::Kind::kShim;
  if (name == "conmon") return Supervisor::Kind::kConmon;
  if (name == "runc") return Supervisor::Kind::kRunc;
  return std::nullopt;
}

std::vector<std::string_view> field(std::string_view status, std::string_view name) {
  for (std::string_view line : split(status, "\n")) {
    if (consume(line, name)) return split(line, "\t");
  }
  return {};
}

bool is_machines_root(pid_t pid, std::string_view status) {
  const auto rights = field(status, "CapEff:");
  const uint64_t held = rights.empty() ? 0 : parse_number<uint64_t>(rights[0], 16).value_or(0);
  const auto theirs = read_link(proc_path(pid, "ns/user"));
  const auto ours = read_link("/proc/self/ns/user");
  const bool is_same_namespace = theirs && ours ? *theirs == *ours : !ours;
  return (held >> CAP_SYS_ADMIN & 1) != 0 && is_same_namespace;
}

// A link's name becomes the name of the process, also for a program that is set-user-id.
bool runs_program(pid_t pid, std::string_view name) {
  const auto exe = read_link(proc_path(pid, "exe"));
  return exe && std::string_view(*exe).substr(exe->rfind('/') + 1).starts_with(name);
}

std::optional<Supervisor> as_supervisor(pid_t pid) {
  auto name = read_file(proc_path(pid, "comm"), kMaxProcFileSize);
  if (!name || name->empty()) return std::nullopt;
  name->pop_back();
  const auto kind = kind_named(*name);
  if (!kind) return std::nullopt;
  const auto status = read_file(proc_path(pid, "status"), kMaxProcFileSize);
  const auto command = read_file(proc_path(pid, "cmdline"), kMaxProcFileSize);
  if (!status || !command || field(*status, "NSpid:").size() > 1) return std::nullopt;
  const auto uids = field(*status, "Uid:");
  const auto uid = uids.empty() ? std::nullopt : parse_number<uid_t>(uids[0]);
  if (!uid) return std::nullopt;
  const bool is_verified = *uid == 0 && is_machines_root(pid, *status) && runs_program(pid, *name);
  return Supervisor{*kind, pid, *uid, is_verified, split_command(*command)};
}

// The process may have ended, and its nearest parents with it.
pid_t nearest_living_parent(const ProcessRef& process) {
  const auto own = read_status(process.pid);
  if (own && own->start_ticks == process.start_ticks) return own->parent;
  for (const Ancestor& parent : process.parents) {
    const auto status = read_status(parent.pid);
    if (status && status->start_ticks <= process.start_ticks) return parent.pid;
  }
  return 0;
}

}  // namespace

std::string Supervisor::option(std::string_view name) const {
  for (size_t i = 1; i < command.size(); ++i) {
    std::string_view word = command[i];
    if (word == name && i + 1 < command.size()) return command[i + 1];
    if (consume(word, name) && consume(word, "=")) return std::string(word);
  }
  return "";
}

std::vector<Supervisor> supervisors_of(const ProcessRef& process) {
  std::vector<pid_t> ancestors;
  for (pid_t pid = nearest_living_parent(process); pid > 1 && ancestors.size() < kMaxDepth;) {
    ancestors.push_back(pid);
    pid = read_status(pid).value_or(ProcessStatus()).parent;
  }
  std::reverse(ancestors.begin(), ancestors.end());
  std::vector<Supervisor> supervisors;
  for (const pid_t pid : ancestors) {
    if (auto supervisor = as_supervisor(pid)) supervisors.push_back(std::move(*supervisor));
    if (supervisors.size() == kMaxSupervisors) break;
  }
  return supervisors;
}

bool had_supervisor(const ProcessRef& process) {
  return std::ranges::any_of(
      process.parents, [](const Ancestor& parent) { return kind_named(parent.name).has_value(); });
}

}  // namespace cuwarden

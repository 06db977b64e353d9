#include "output/terminal.h"

#include "base/tell.h"
#include "model/fingerprint.h"
#include "model/generator.h"

namespace cuwarden {
namespace {

// The job's own log must stay readable, whatever it loads.
constexpr size_t kMaxShownFindings = 100;
constexpr size_t kMaxShownKernels = 8;
constexpr size_t kMaxShownTraits = 3;
constexpr size_t kMaxShownName = 240;

std::string detail(std::string_view label, std::string_view text) {
  return fmt::format("  {:<8} {}\n", label, printable(text));
}

std::string describe_process(const Process& process) {
  std::string text = process.is_whole_pod() ? "all" : fmt::format("pid {}", process.pid);
  if (!process.exe.empty()) text += ", " + process.exe;
  if (!process.container.id.empty()) text += ", in container " + process.container.id.substr(0, 12);
  if (!process.container.image.empty()) text += " of " + process.container.image;
  if (process.pod && !process.pod->name.empty()) {
    text += fmt::format(", in pod {}/{}", process.pod->name_space, process.pod->name);
  }
  if (process.slurm) text += ", in Slurm job " + process.slurm->job;
  return text;
}

std::string describe_module(const ModuleFacts& module) {
  if (!module.digest) return "";
  return detail("module", fmt::format("{} ({}, {})", digest_text(*module.digest),
                                      name_of(module.format), counted(module.size, "byte")));
}

std::string_view describe_action(Action action) {
  if (action == Action::kDenied) return " (load denied)";
  return action == Action::kKilled ? " (process killed)" : "";
}

}  // namespace

bool TerminalSink::wants(const Event& event) const {
  const auto* load = std::get_if<LoadEvent>(&event.body);
  return load == nullptr || is_finding(load->verdict.kind) ||
         load->verdict.kind == VerdictKind::kGenerated;
}

Status TerminalSink::write(const Event& event) {
  if (period_ && std::chrono::abs(event.time - period_start_) >= *period_) {
    period_start_ = event.time;
    shown_.clear();
  }
  const auto describe = [this](const auto& body) { return this->describe(body); };
  (void)write_all(STDERR_FILENO, std::visit(describe, event.body));
  return Ok{};
}

std::string TerminalSink::describe(const LoadEvent& load) {
  if (load.verdict.kind == VerdictKind::kGenerated) return describe_generator(load);
  return describe_finding(
      load.module, load.verdict, describe_action(load.action),
      detail("from", describe_origin(load.module)) +
          detail("by", fmt::format("{}, with {}", describe_process(load.process), load.api)) +
          (load.caller.empty() ? "" : detail("caller", load.caller)) +
          (load.alert == 0 ? "" : detail("alert", fmt::format("{}", load.alert))));
}

// Once for each library, since a job can generate thousands of modules.
std::string TerminalSink::describe_generator(const LoadEvent& load) {
  if (!generators_.insert(load.verdict.generator.value_or(Digest{})).second) return "";
  return headline(fmt::format("generated: {} loads code that is trusted for its generator alone",
                              load.verdict.generator_kind == kTritonGenerator  ? "Triton"
                              : load.verdict.generator_kind == kTorchGenerator ? "PyTorch"
                                                                               : load.caller));
}

std::string TerminalSink::describe(const FileEvent& file) {
  if (!is_finding(file.verdict.kind)) return "";
  return describe_finding(
      file.module, file.verdict, "",
      detail("in", fmt::format("{}, at offset {}", file.module.path, file.offset)) +
          (file.package.empty() ? "" : detail("package", file.package + " " + file.version)));
}

std::string TerminalSink::describe_undeclared(const Gap& gap, const ModuleFacts& module,
                                              const Examination& found) {
  const Severity severity = severity_of(gap);
  const Process process = gap.process.value_or(Process());
  const std::string key =
      fmt::format("{} {} {}", fingerprint_of(gap), process.container.id, name_of(gap.action));
  if (auto instead = hold_back(key, severity)) return *instead;
  std::string text = headline(fmt::format("undeclared, {} severity: {}{}", name_of(severity),
                                          gap.reason, describe_action(gap.action)));
  if (severity != Severity::kLow) {
    text += describe_module(module) + detail("from", describe_origin(module)) +
            list_traits(found.traits);
    if (!found.fault.empty()) text += detail("unread", found.fault);
  }
  return text + detail("process", describe_process(process)) +
         (gap.alert == 0 ? "" : detail("alert", fmt::format("{}", gap.alert)));
}

std::string TerminalSink::describe(const Gap& gap) {
  if (gap.module && gap.examination) return describe_undeclared(gap, *gap.module, *gap.examination);
  if (period_) {
    const std::string who = gap.process ? gap.process->container.id + gap.process->exe : "";
    const std::string what = gap.kind == GapKind::kLost ? "" : gap.reason;
    if (auto instead =
            hold_back(fmt::format("{} {} {}", what, who, name_of(gap.action)), severity_of(gap)))
      return *instead;
  }
  return headline(fmt::format("{}: {}{}{}", name_of(gap.kind),
                              gap.path.empty() ? "" : gap.path + ": ", gap.reason,
                              describe_action(gap.action))) +
         (gap.process ? detail("process", describe_process(*gap.process)) : "");
}

std::string TerminalSink::describe(const Notice& notice) {
  if (notice.type.empty()) return headline(notice.reason);
  return headline(fmt::format("{} {}: {}{}", notice.type, notice.status,
                              notice.path.empty() ? "" : notice.path + ": ", notice.reason));
}

std::string TerminalSink::describe_finding(const ModuleFacts& module, const Verdict& verdict,
                                           std::string_view outcome, std::string_view place) {
  const std::string what = module.digest ? digest_text(*module.digest) : verdict.reason;
  if (auto instead = hold_back(what + module.path + verdict.workload + std::string(outcome),
                               severity_of(verdict)))
    return *instead;
  std::string text =
      headline(fmt::format("{}: {}{}", name_of(verdict.kind), verdict.reason, outcome));
  text += describe_module(module).append(place);
  if (verdict.nearest) {
    text +=
        detail("nearest", digest_text(*verdict.nearest) +
                              (verdict.nearest_path.empty() ? "" : " in " + verdict.nearest_path));
  }
  text += list_traits(verdict.traits);
  const KernelChanges& changes = verdict.changes;
  const std::string changed = list_kernels("changed", changes.changed) +
                              list_kernels("new", changes.added) +
                              list_kernels("gone", changes.removed);
  return text + (changed.empty() ? list_kernels("kernels", verdict.kernels) : changed);
}

std::string TerminalSink::list_traits(const std::vector<MiningTrait>& traits) const {
  std::string text;
  for (size_t i = 0; i < std::min(traits.size(), kMaxShownTraits); ++i) {
    text += detail(i == 0 ? "mining?" : "",
                   fmt::format("{}, in {}", traits[i].sign,
                               shorten(demangle_(traits[i].kernel), kMaxShownName)));
  }
  return text;
}

std::optional<std::string> TerminalSink::hold_back(const std::string& key, Severity severity) {
  std::set<std::string>& shown = shown_[severity];
  if (shown.size() > kMaxShownFindings || !shown.insert(key).second) return "";
  if (shown.size() <= kMaxShownFindings) return std::nullopt;
  return headline("further findings are counted but not shown; the JSON output has them all");
}

std::string TerminalSink::list_kernels(std::string_view label,
                                       const std::vector<std::string>& kernels) const {
  std::string text;
  for (size_t i = 0; i < std::min(kernels.size(), kMaxShownKernels); ++i) {
    text += detail(i == 0 ? label : "", shorten(demangle_(kernels[i]), kMaxShownName));
  }
  if (kernels.size() > kMaxShownKernels) {
    text += detail("", fmt::format("and {} more", kernels.size() - kMaxShownKernels));
  }
  return text;
}

}  // namespace cuwarden

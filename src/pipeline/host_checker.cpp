#include "pipeline/host_checker.h"

#include "pipeline/judging.h"

namespace cuwarden {
namespace {

void add_identity(Process& process, const Declaration& declaration) {
  process.container = declaration.container;
  process.pod = declaration.pod;
}

}  // namespace

HostChecker::HostChecker(Declarations& declarations, BaselineFolder& baselines,
                         ContentReader& contents, Recorder& recorder, Outputs& outputs)
    : declarations_(declarations),
      baselines_(baselines),
      contents_(contents),
      outputs_(outputs),
      alerting_(&recorder, [this](std::string fault) {
        on_notice({.type = "agent",
                   .status = "alerts_failed",
                   .reason = std::move(fault),
                   .is_fault = true});
      }) {}

void HostChecker::on_gpu_process(const ProcessRef& process) {
  declarations_.prefetch(process);
  const Declaration declaration = declarations_.of(process);
  const auto judge = declaration.enforce ? baselines_.judge_for(declaration.workload) : nullptr;
  if (judge) judge->prepare();
  // Or a kill would wait for it behind the job's first generated module.
  if (judge && judge->has_generators()) judge->prepare_for_mismatch();
}

bool HostChecker::on_load(const ProcessRef& process, HostLoad load) {
  const Declaration declaration = declarations_.of(process);
  add_identity(load.load.process, declaration);
  const auto judge = baselines_.judge_for(declaration.workload);
  if (!judge) {
    report_undeclared(process, declaration, std::move(load));
    return true;
  }
  const LoadedModule& module = load.load.modules.front();
  bool is_lost = false;
  std::optional<Action> action;
  Contents last_read;
  LoadEvent event = judge_module(*judge, load.load, module, [&](Traits traits) {
    // Kill before the search for mining traits, which is slow and cannot make it trusted.
    if (traits == Traits::kFind && declaration.enforce &&
        !judge->may_be_generated(**last_read, module.origin, load.load.caller, load.load.time)) {
      action = kill(process);
    }
    Contents contents =
        module.digest ? contents_.read(*module.digest, traits, load.bytes) : nullptr;
    // A kill must be reported, even if the bytes went with the process.
    if (!contents && action) return last_read;
    is_lost = module.digest && !contents;
    return last_read = contents ? contents : contents_.read(module, traits);
  });
  if (is_lost) return false;
  event.load_id = load.load_id;
  event.module.format = load.format;
  if (is_finding(event.verdict.kind)) {
    if (declaration.enforce) event.action = action ? *action : kill(process);
    alerting_.record(event, load.has_own_copy ? load.bytes() : std::nullopt);
  }
  outputs_.post(std::move(event));
  return true;
}

void HostChecker::report_undeclared(const ProcessRef& process, const Declaration& declaration,
                                    HostLoad load) {
  Gap gap{.kind = GapKind::kUndeclared,
          .reason = declaration.workload.empty()
                        ? declaration.reason
                        : fmt::format("there is no usable baseline for workload {}",
                                      declaration.workload),
          .process = std::move(load.load.process),
          .workload = declaration.workload,
          .module = facts_of(load.load.modules.front()),
          .load_id = load.load_id,
          .api = load.load.api,
          .action = declaration.kill_undeclared ? kill(process) : Action::kAllowed};
  if (gap.module) gap.module->format = load.format;
  alerting_.record(gap);
  outputs_.post(std::move(gap));
}

void HostChecker::on_gap(const ProcessRef* process, Gap gap) {
  if (process != nullptr && gap.process) {
    const Declaration declaration = declarations_.of(*process);
    add_identity(*gap.process, declaration);
    gap.workload = declaration.workload;
  }
  alerting_.record(gap);
  outputs_.post(std::move(gap));
}

Action HostChecker::kill(const ProcessRef& process) {
  const Result<Action> action = enforcer_.kill(process);
  if (action) return *action;
  on_notice(
      {.type = "agent",
       .status = "kill_failed",
       .reason = fmt::format("cannot kill process {}: {}", process.pid, action.error().message),
       .is_fault = true});
  return Action::kAllowed;
}

}  // namespace cuwarden

#include "pipeline/pipeline.h"

namespace cuwarden {
namespace {

// Most of them wait, for a reader or for the store.
constexpr unsigned kMaxReporters = 32;
// Up to this many trusted loads wait behind findings without taking the sensor's memory.
constexpr size_t kMaxReportsWithoutLease = 16384;
// A little longer than the store makes anyone wait.
constexpr std::chrono::seconds kStoreLimit(12);
constexpr uint64_t kPreparationLane = uint64_t{1} << 62;

uint64_t lane_of(const ProcessRef& process) {
  return process.cgroup_id != 0 ? process.cgroup_id : process.pid;
}

ModuleStatus status_of(const DecidedLoad::Module& module) {
  if (!module.decision) {
    const Examination found = module.examination.value_or(Examination());
    if (found.is_from_stock_generator) return ModuleStatus::kStock;
    return found.holder ? ModuleStatus::kListed : ModuleStatus::kUnlisted;
  }
  const Verdict& verdict = module.decision->verdict;
  if (verdict.kind == VerdictKind::kRevoked) return ModuleStatus::kRevoked;
  if (is_finding(verdict.kind)) return ModuleStatus::kUnlisted;
  return verdict.is_host_driver || !verdict.shared.empty() ? ModuleStatus::kStock
                                                           : ModuleStatus::kListed;
}

}  // namespace

// What is on its way to the store and the outputs.
struct Pipeline::Report {
  std::optional<DecidedLoad> load;
  // All that there is of a gap or a recheck. For a load they stand in while the sensor's thread
  // still works on it, as that thread can hang.
  std::vector<EventBody> events;
  Action action = Action::kAllowed;
  uint64_t number = 0;
  std::atomic<bool> is_taken{false};  // By whoever publishes it.
};

Pipeline::Pipeline(Setup setup, ContentReader& contents, AlertStore& store, Outputs& outputs)
    : setup_(std::move(setup)),
      contents_(contents),
      store_(store),
      outputs_(outputs),
      reporters_(kMaxReporters) {}

std::shared_ptr<const Judge> Pipeline::judge_for(const ProcessRef& process) const {
  return setup_.judge_for(setup_.identify(process));
}

// The job has its imports to do now. Later it would wait for its baselines to be opened and
// indexed, and so would a kill.
void Pipeline::on_gpu_process(const ProcessRef& process) {
  const Declaration declaration = setup_.identify(process);
  if (const auto judge = setup_.judge_for(declaration); judge && declaration.enforce) {
    reporters_.post_optional(kPreparationLane + reinterpret_cast<uintptr_t>(judge.get()),
                             [judge] { judge->prepare(); });
  }
}

bool Pipeline::needs_bytes(const ProcessRef& process, const Digest& digest, Time time) {
  const auto judge = judge_for(process);
  return !judge || !judge->knows(digest, time);
}

bool Pipeline::may_be_generator(const ProcessRef& process, std::string_view path) {
  const auto judge = judge_for(process);
  return judge && is_named_like_generator(path, judge->baselines());
}

LoadHandler::Answer Pipeline::on_load(Load taken) {
  Declaration declaration = setup_.identify(taken.ref);
  // Before the judge, so that a reload in between leads to a recheck.
  const uint64_t reloads = setup_.running != nullptr ? setup_.running->reloads() : 0;
  auto judge = setup_.judge_for(declaration);
  if (!judge) return Answer::kUnchecked;
  const auto report = std::make_shared<Report>();
  DecidedLoad& decided = report->load.emplace(std::move(taken), std::move(declaration),
                                              std::move(judge), contents_, setup_.catalogue);
  if (!decided.decide()) return Answer::kUnchecked;
  Load& load = decided.load();
  if (decided.is_trusted() && reporters_.is_idle(lane_of(load.ref))) {
    note_running(decided, reloads);
    publish(*report, {});
    return Answer::kAllow;
  }

  // A call is refused whole, with any good modules in it. What is certain waits for no search.
  bool must_stop = decided.must_stop();
  const bool examines_first = !must_stop;
  if (examines_first) {
    decided.examine_undeclared();
    must_stop = decided.declaration().kill_mining && decided.has_foreign_mining_traits();
  }
  if (!act_on(report, load.ref, must_stop)) return Answer::kUnchecked;
  if (!examines_first) decided.examine_undeclared();
  decided.secure_evidence();
  note_running(decided, reloads);
  {
    const std::lock_guard lock(mutex_);
    if (!report->is_taken) report->events.clear();
    if (decided.is_trusted() && unpublished_.size() < kMaxReportsWithoutLease) load.lease = nullptr;
  }
  queue(lane_of(load.ref), report);
  return report->action == Action::kAllowed ? Answer::kAllow : Answer::kRefuse;
}

void Pipeline::note_running(const DecidedLoad& decided, uint64_t reloads) const {
  if (setup_.running == nullptr) return;
  for (size_t i = 0; i < decided.modules().size(); ++i) {
    const DecidedLoad::Module& module = decided.modules()[i];
    const bool was_read = module.contents && *module.contents;
    const ModuleRecord* listed = module.decision ? module.decision->listing.record : nullptr;
    setup_.running->note({.load = decided.load(),
                          .module = decided.load().modules[i],
                          .workload = decided.declaration().workload,
                          .status = status_of(module),
                          .record = was_read ? &**module.contents : listed,
                          .reloads = reloads});
  }
}

void Pipeline::on_gap(const ProcessRef& process, Gap gap) {
  const Declaration declaration = setup_.identify(process);
  // Without a cgroup, the gap itself has all that is known of its process.
  if (gap.process && process.cgroup_id != 0) declaration.describe(*gap.process);
  if (gap.workload.empty()) gap.workload = declaration.workload;
  // An outage or a loss is the agent's trouble, whoever meets it.
  gap.is_node_software =
      declaration.is_node_software && gap.kind == GapKind::kUncovered && !gap.outage;
  const auto report = std::make_shared<Report>();
  report->events.emplace_back(std::move(gap));
  {
    const std::lock_guard lock(mutex_);
    unpublished_[report->number = ++last_report_] = report;
  }
  // Apart from the job's loads, so that it is told even if those are stuck.
  queue(~lane_of(process), report);
}

void Pipeline::recheck_running_processes() {
  for (const ProcessRef& process : setup_.running->due_for_recheck()) {
    const auto judge = judge_for(process);
    if (judge && !judge->baselines().has_revocations()) continue;
    const auto running = setup_.running->snapshot_of(process);
    if (!running) continue;
    if (!judge || !running->is_whole) {
      on_gap(process, {.reason = judge ? "it has loaded more modules than the agent remembers, so "
                                         "the rest were not checked against new revocations"
                                       : "its baselines cannot be opened, so its modules were not "
                                         "checked against new revocations",
                       .process = running->process});
    }
    if (judge) recheck(*running, *judge);
  }
}

void Pipeline::recheck(const RunningProcesses::Snapshot& running, const Judge& judge) {
  const Declaration declaration = setup_.identify(running.ref);
  const auto report = std::make_shared<Report>();
  bool must_stop = false;
  for (const auto& module : running.modules) {
    const Digest digest = module->facts.digest.value_or(Digest{});
    const auto verdict = judge.revocation_of(digest, module->record);
    using Revoked = RunningProcesses::Revoked;
    const bool stops = verdict && declaration.stops_for(*verdict, judge.has_own_baseline());
    const Revoked revoked = stops     ? Revoked::kAndStopped
                            : verdict ? Revoked::kAndAllowed
                                      : Revoked::kNo;
    if (!setup_.running->note_revocation(running.ref, digest, revoked) || !verdict) continue;
    must_stop = must_stop || stops;
    LoadEvent event{.api = module->api,
                    .process = running.process,
                    .module = module->facts,
                    .verdict = *verdict,
                    .is_recheck = true};
    event.verdict.reason += "; the process had loaded it before";
    if (const auto& all = judge.baselines().workloads(); all.size() > 1) event.workloads = all;
    report->events.emplace_back(std::move(event));
  }
  if (!report->events.empty() && act_on(report, running.ref, must_stop))
    queue(~lane_of(running.ref), report);
}

bool Pipeline::act_on(const std::shared_ptr<Report>& report, const ProcessRef& process,
                      bool must_stop) {
  const std::shared_lock acting(acting_);
  if (is_finished_) return false;
  if (must_stop) report->action = stop(process);
  for (size_t i = 0; report->load && i < report->load->modules().size(); ++i)
    report->events.push_back(report->load->event_for(i, nullptr));
  const std::lock_guard lock(mutex_);
  unpublished_[report->number = ++last_report_] = report;
  return true;
}

Action Pipeline::stop(const ProcessRef& process) {
  const Result<Action> action = setup_.enforce(process);
  if (action) return *action;
  on_notice(
      {.type = "agent",
       .status = "kill_failed",
       .reason = fmt::format("cannot kill process {}: {}", process.pid, action.error().message),
       .is_fault = true});
  return Action::kAllowed;
}

void Pipeline::queue(uint64_t lane, const std::shared_ptr<Report>& report) {
  const auto explain_and_publish = [this, report] {
    const auto explained =
        report->load ? report->load->explain(report->is_taken) : std::vector<Verdict>();
    if (!report->is_taken.exchange(true)) publish(*report, explained);
  };
  try {
    reporters_.post(lane, explain_and_publish);
  } catch (const std::system_error&) {
    explain_and_publish();
  }
}

void Pipeline::publish(Report& report, const std::vector<Verdict>& explained) {
  for (EventBody& event : report.events) publish(std::move(event), report.action);
  for (size_t i = 0; report.events.empty() && report.load && i < report.load->modules().size();
       ++i) {
    const DecidedLoad& decided = *report.load;
    publish(decided.event_for(i, i < explained.size() ? &explained[i] : nullptr), report.action,
            decided.modules()[i].bytes, &decided.load().modules[i]);
  }
  if (report.number == 0) return;
  const std::lock_guard lock(mutex_);
  unpublished_.erase(report.number);
  published_.notify_all();
}

void Pipeline::publish(EventBody event, Action action, std::optional<Bytes> bytes,
                       const LoadedModule* owner_of_bytes) {
  const auto owner = [&] {
    return bytes ? std::make_shared<const LoadedModule>(*owner_of_bytes) : nullptr;
  };
  if (auto* gap = std::get_if<Gap>(&event)) {
    gap->action = action;
    gap->alert = alert_from(store_.record(*gap, bytes, owner()));
  } else if (auto* load = std::get_if<LoadEvent>(&event)) {
    load->action = action;
    if (is_finding(load->verdict.kind))
      load->alert = alert_from(store_.record(*load, bytes, owner()));
  }
  outputs_.publish(std::move(event));
}

uint64_t Pipeline::alert_from(const Result<uint64_t>& recorded) {
  if (!is_store_failing_.exchange(!recorded) && !recorded) {
    on_notice({.type = "agent",
               .status = "alerts_failed",
               .reason = "findings are reported, but cannot be stored as alerts: " +
                         recorded.error().message,
               .is_fault = true});
  }
  return recorded ? *recorded : 0;
}

void Pipeline::finish(std::chrono::seconds patience) {
  {
    const std::lock_guard acting(acting_);
    is_finished_ = true;
  }
  std::unique_lock lock(mutex_);
  const auto is_done = [this] { return unpublished_.empty(); };
  published_.wait_for(lock, patience, is_done);
  std::vector<std::shared_ptr<Report>> left;
  for (const auto& [number, report] : unpublished_) {
    if (!report->is_taken.exchange(true)) left.push_back(report);
  }
  lock.unlock();
  for (const auto& report : left) publish(*report, {});
  lock.lock();
  published_.wait_for(lock, kStoreLimit, is_done);
}

}  // namespace cuwarden

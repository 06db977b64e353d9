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

void add_identity(Process& process, const Declaration& declaration) {
  if (!declaration.container.id.empty() || declaration.pod)
    process.container = declaration.container;
  process.pod = declaration.pod;
}

std::string why_undeclared(const Declaration& declaration) {
  if (declaration.workload.empty()) return declaration.reason;
  return "there is no usable baseline for workload " + declaration.workload;
}

}  // namespace

// A decided load or some gaps, on the way to the store and the outputs.
struct Pipeline::Report {
  Load load;
  std::shared_ptr<const Judge> judge;
  std::vector<Decision> decisions;          // One for each module, if there is a judge.
  std::vector<std::optional<Bytes>> bytes;  // Of the modules, where they are at hand.
  std::vector<Gap> gaps;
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

// The job has its imports to do now. Later it would wait for the indexes, and so would a kill.
void Pipeline::on_gpu_process(const ProcessRef& process) {
  const Declaration declaration = setup_.identify(process);
  if (const auto judge = declaration.enforce ? setup_.judge_for(declaration.workload) : nullptr) {
    reporters_.post_optional(kPreparationLane + reinterpret_cast<uintptr_t>(judge.get()),
                             [judge] { judge->prepare(); });
  }
}

bool Pipeline::needs_bytes(const ProcessRef& process, const Digest& digest, Time time) {
  const auto judge = setup_.judge_for(setup_.identify(process).workload);
  return !judge || !judge->knows(digest, time);
}

bool Pipeline::may_be_generator(const ProcessRef& process, std::string_view path) {
  const auto judge = setup_.judge_for(setup_.identify(process).workload);
  return judge && is_named_like_generator(path, judge->baselines());
}

LoadHandler::Answer Pipeline::on_load(Load taken) {
  const Declaration declaration = setup_.identify(taken.ref);
  const auto report = std::make_shared<Report>();
  Load& load = report->load = std::move(taken);
  add_identity(load.process, declaration);
  report->judge = setup_.judge_for(declaration.workload);
  report->bytes.resize(load.modules.size());

  bool is_trusted = report->judge != nullptr;
  for (size_t i = 0; i < load.modules.size(); ++i) {
    if (!report->judge) {
      report->gaps.push_back({.kind = GapKind::kUndeclared,
                              .reason = why_undeclared(declaration),
                              .process = load.process,
                              .workload = declaration.workload,
                              .module = load.modules[i],
                              .load_id = load.id,
                              .api = std::string(load.api)});
      continue;
    }
    auto decision = report->judge->decide(observe(*report, i, true));
    if (!decision) return Answer::kUnchecked;
    is_trusted = report->decisions.emplace_back(std::move(*decision)).is_trusted() && is_trusted;
  }
  if (is_trusted && reporters_.is_idle(lane_of(load.ref))) {
    publish(*report, {});
    return Answer::kAllow;
  }

  {
    const std::shared_lock acting(acting_);
    if (is_finished_) return Answer::kUnchecked;
    // A call is refused whole, with any good modules in it.
    if (!is_trusted && (report->judge ? declaration.enforce : declaration.kill_undeclared))
      report->action = act(load.ref);
    const std::lock_guard lock(mutex_);
    unpublished_[report->number = ++last_report_] = report;
    if (is_trusted && unpublished_.size() < kMaxReportsWithoutLease) load.lease = nullptr;
  }
  for (size_t i = 0; i < load.modules.size(); ++i) {
    LoadedModule& module = load.modules[i];
    if (!report->judge || report->decisions[i].is_trusted()) {
      module.bytes = nullptr;
    } else if (module.bytes && !module.is_repeat && !report->bytes[i]) {
      // Not by the reporter, which could then wait for memory that the reports behind it hold.
      const auto bytes = module.bytes();
      const std::lock_guard lock(mutex_);
      if (!report->is_taken) report->bytes[i] = bytes;
    }
  }
  queue(lane_of(load.ref), report);
  return report->action == Action::kAllowed ? Answer::kAllow : Answer::kRefuse;
}

void Pipeline::on_gap(const ProcessRef& process, Gap gap) {
  const Declaration declaration = setup_.identify(process);
  if (gap.process) add_identity(*gap.process, declaration);
  gap.workload = declaration.workload;
  const auto report = std::make_shared<Report>();
  report->gaps.push_back(std::move(gap));
  {
    const std::lock_guard lock(mutex_);
    unpublished_[report->number = ++last_report_] = report;
  }
  // Apart from the job's loads, so that it is told even if those are stuck.
  queue(~lane_of(process), report);
}

Observation Pipeline::observe(Report& report, size_t index, bool may_fetch_bytes) {
  const LoadedModule& module = report.load.modules[index];
  const auto contents = [this, &module, &bytes = report.bytes[index],
                         may_fetch_bytes](Traits traits) {
    return contents_.read(module.digest.value_or(Digest{}), traits, [&] {
      if (!bytes && may_fetch_bytes && module.bytes) bytes = module.bytes();
      return bytes;
    });
  };
  return {module.digest, module.fault,  report.load.time,
          contents,      module.origin, &report.load.caller};
}

Action Pipeline::act(const ProcessRef& process) {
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
  try {
    reporters_.post(lane, [this, report] { explain_and_publish(report); });
  } catch (const std::system_error&) {
    explain_and_publish(report);
  }
}

void Pipeline::explain_and_publish(const std::shared_ptr<Report>& report) {
  std::vector<Verdict> explained;
  try {
    for (size_t i = 0; i < report->decisions.size() && !report->is_taken; ++i)
      explained.push_back(report->judge->explain(observe(*report, i, false), report->decisions[i]));
  } catch (const std::bad_alloc&) {
    // The decisions are published as they are.
  }
  if (!report->is_taken.exchange(true)) publish(*report, std::move(explained));
}

void Pipeline::publish(Report& report, std::vector<Verdict> explained) {
  const Load& load = report.load;
  for (size_t i = 0; i < report.decisions.size(); ++i) {
    const Decision& decision = report.decisions[i];
    LoadEvent event{load.id,
                    std::string(load.api),
                    load.process,
                    load.modules[i],
                    i < explained.size() ? std::move(explained[i]) : Verdict(decision.verdict),
                    report.action,
                    load.caller.path};
    if (i >= explained.size() && !decision.is_explained)
      event.verdict.reason += "; cuwarden had to report it before it could explain it";
    if (event.module.format == Format::kOther && decision.listing.record != nullptr)
      event.module.format = decision.listing.record->format;
    if (!decision.is_trusted()) {
      auto owner =
          report.bytes[i] ? std::make_shared<const LoadedModule>(load.modules[i]) : nullptr;
      event.alert = alert_from(store_.record(event, report.bytes[i], std::move(owner)));
    }
    if (const auto& all = report.judge->baselines().workloads(); all.size() > 1)
      event.workloads = all;
    outputs_.publish(std::move(event));
  }
  for (Gap& gap : report.gaps) {
    gap.action = report.action;
    gap.alert = alert_from(store_.record(gap));
    outputs_.publish(std::move(gap));
  }
  if (report.number == 0) return;
  const std::lock_guard lock(mutex_);
  unpublished_.erase(report.number);
  published_.notify_all();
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

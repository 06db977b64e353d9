#include "output/metrics.h"

#include <fmt/core.h>

namespace cuwarden {
namespace {

constexpr size_t kMaxWorkloads = 256;
// No workload can have these names.
constexpr std::string_view kOtherWorkloads = "(other)";
constexpr std::string_view kNoWorkload = "(undeclared)";

class Page {
 public:
  void family(std::string_view name, std::string_view help) {
    name_ = fmt::format("cuwarden_{}", name);
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help,
                         name.ends_with("_total") ? "counter" : "gauge");
  }
  // Workloads' names need no escaping, as they are valid Kubernetes labels.
  void sample(std::string_view label, std::string_view value, uint64_t number) {
    text_ += fmt::format("{}{{{}=\"{}\"}} {}\n", name_, label, value, number);
  }
  void single(std::string_view name, std::string_view help, uint64_t number) {
    family(name, help);
    text_ += fmt::format("{} {}\n", name_, number);
  }
  std::string finish() { return std::move(text_); }

 private:
  std::string name_;
  std::string text_;
};

void write_state(Page& page, const AgentState& state) {
  page.family("build_info", "The agent's version.");
  page.sample("version", state.version, 1);
  page.single("ready", "Whether the probes are live.", state.is_ready ? 1 : 0);
  page.single("drivers", "Driver files that have probes.", state.drivers);
  page.single("ring_waiting_bytes", "Bytes that wait for a verdict.", state.waiting_bytes);
  page.single("ring_size_bytes", "The size of the ring buffer.", state.ring_bytes);
  page.single("events_dropped_total", "Events that the JSON output missed.", state.dropped_events);
  page.single("modules_read_total", "Modules that a worker has parsed.", state.modules_read);
  page.single("baseline_faults", "Baselines that are refused, have expired, or are missing.",
              state.baseline_faults);
  page.family("baselines", "Baselines in use.");
  for (const auto& [name, workload] : state.workloads)
    page.sample("workload", name, workload.baselines);
  page.family("baseline_expiry_timestamp_seconds", "When a workload's first baseline expires.");
  for (const auto& [name, workload] : state.workloads) {
    if (!workload.first_expiry) continue;
    page.sample("workload", name,
                std::max<int64_t>(workload.first_expiry->time_since_epoch().count() / 1000, 0));
  }
}

}  // namespace

Status Metrics::write(const Event& event) {
  const std::lock_guard lock(mutex_);
  if (const auto* load = std::get_if<LoadEvent>(&event.body)) {
    Counts& counts = counts_of(load->verdict.workload);
    ++counts.verdicts.at(static_cast<size_t>(load->verdict.kind));
    counts.with_mining_traits += load->verdict.traits.empty() ? 0 : 1;
    killed_ += load->action == Action::kKilled ? 1 : 0;
  } else if (const auto* gap = std::get_if<Gap>(&event.body)) {
    if (!gap->is_node_software)
      gaps_.at(static_cast<size_t>(gap->kind)) += gap->kind == GapKind::kLost ? gap->count : 1;
    if (gap->kind == GapKind::kUndeclared) {
      const Severity severity = severity_of(*gap);
      ++undeclared_.at(gap->workload.empty() ? 0 : 1).at(static_cast<size_t>(severity));
      counts_of("").with_mining_traits += severity == Severity::kCritical ? 1 : 0;
    }
    killed_ += gap->action == Action::kKilled ? 1 : 0;
  } else if (const auto* notice = std::get_if<Notice>(&event.body); notice && notice->is_fault) {
    ++faults_[notice->type];
  }
  return Ok{};
}

Metrics::Counts& Metrics::counts_of(const std::string& workload) {
  if (workload.empty()) return workloads_[std::string(kNoWorkload)];
  const bool has_room = workloads_.size() < kMaxWorkloads || workloads_.contains(workload);
  return workloads_[has_room ? workload : std::string(kOtherWorkloads)];
}

std::string Metrics::text(const AgentState& state) {
  Page page;
  write_state(page, state);
  const std::lock_guard lock(mutex_);
  // A counter must be seen at 0, or `increase` misses the first finding.
  for (const auto& [name, workload] : state.workloads) counts_of(name);
  counts_of("");
  page.family("modules_total", "Modules that got a verdict.");
  for (const auto& [name, counts] : workloads_) {
    for (size_t kind = 0; kind < kVerdictNames.size(); ++kind) {
      page.sample(fmt::format("workload=\"{}\",verdict", name), kVerdictNames.at(kind),
                  counts.verdicts.at(kind));
    }
  }
  page.family("mining_findings_total", "Findings that have mining traits.");
  for (const auto& [name, counts] : workloads_)
    page.sample("workload", name, counts.with_mining_traits);
  page.family("gaps_total", "Modules that were undeclared or lost, and uncovered processes.");
  for (size_t kind = 0; kind < gaps_.size(); ++kind) {
    page.sample("type", name_of(static_cast<GapKind>(kind)), gaps_.at(kind));
  }
  page.family("undeclared_total", "Modules that had no baseline to be checked against.");
  for (size_t cause = 0; cause < undeclared_.size(); ++cause) {
    for (const Severity severity : {Severity::kLow, Severity::kMedium, Severity::kCritical}) {
      page.sample(fmt::format("cause=\"{}\",severity", cause == 0 ? "no_workload" : "no_baseline"),
                  name_of(severity), undeclared_.at(cause).at(static_cast<size_t>(severity)));
    }
  }
  page.single("killed_total", "Findings whose process was killed.", killed_);
  page.family("faults_total", "Faults of the agent itself.");
  for (const auto& [type, count] : faults_) page.sample("type", type, count);
  return page.finish();
}

}  // namespace cuwarden

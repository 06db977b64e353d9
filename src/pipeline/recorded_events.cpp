#include "pipeline/recorded_events.h"

#include "base/tell.h"
#include "output/event_log.h"

namespace cuwarden {
namespace {

constexpr uint64_t kMaxToldFaults = 5;

class Collector {
 public:
  explicit Collector(const std::set<std::string>& workloads) : workloads_(workloads) {}

  void take(Result<Event> event) {
    if (event && event->level == EventLevel::kFindings) recorded.lacks_trusted_loads = true;
    if (!event) {
      if (++recorded.damaged <= kMaxToldFaults) tell(event.error().message);
    } else if (auto* load = std::get_if<LoadEvent>(&event->body)) {
      take_module(std::move(*load));
    } else if (auto* gap = std::get_if<Gap>(&event->body)) {
      take_gap(std::move(*gap));
    }
  }

  RecordedEvents recorded;

 private:
  bool is_wanted(const std::set<std::string>& own) {
    const bool wanted = std::ranges::find_first_of(own, workloads_) != own.end();
    ++(wanted ? recorded.count : recorded.of_others);
    return wanted;
  }

  void take_module(LoadEvent event) {
    const ModuleFacts& module = event.module;
    const Verdict& verdict = event.verdict;
    const std::string& detail = module.digest ? event.caller : verdict.reason;
    const auto own = event.workloads.empty() ? std::set{verdict.workload} : event.workloads;
    if (!is_wanted(own) ||
        !modules_.emplace(own, module.digest, module.origin, detail, verdict.generator).second) {
      return;
    }
    // Those belong to the recorded verdict.
    event.action = Action::kAllowed;
    event.alert = 0;
    recorded.modules[own].push_back(std::move(event));
  }

  void take_gap(Gap gap) {
    if (gap.module && !gap.workload.empty()) {
      return take_module({gap.load_id,
                          gap.api,
                          gap.process.value_or(Process()),
                          *gap.module,
                          {.reason = gap.reason, .workload = gap.workload}});
    }
    // A gap that names no workload may have hidden these workloads' loads.
    if (!gap.workload.empty() && !is_wanted({gap.workload})) return;
    if (gap.module) gap.reason = "a module was loaded with no workload";
    const auto [place, is_new] =
        gaps_.try_emplace({gap.kind, gap.reason + gap.path}, recorded.gaps.size());
    if (is_new)
      recorded.gaps.push_back({gap.kind, gap.reason, gap.process, gap.path, 0, gap.workload});
    recorded.gaps[place->second].count += gap.count;
  }

  const std::set<std::string>& workloads_;
  // All on which a verdict can depend.
  std::set<std::tuple<std::set<std::string>, std::optional<Digest>, std::optional<Origin>,
                      std::string, std::optional<Digest>>>
      modules_;
  std::map<std::pair<GapKind, std::string>, size_t> gaps_;
};

}  // namespace

Result<RecordedEvents> read_recorded_events(const std::vector<std::string>& paths,
                                            const std::set<std::string>& workloads) {
  Collector collector(workloads);
  for (const std::string& path : paths)
    TRY(read_event_log(path, [&](Result<Event> event) { collector.take(std::move(event)); }));
  return std::move(collector.recorded);
}

}  // namespace cuwarden

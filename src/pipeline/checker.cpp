#include "pipeline/checker.h"

#include "pipeline/judging.h"

namespace cuwarden {

// The job would wait for these indexes at its first generated module. It has its imports to do now.
void Checker::on_gpu_process() {
  if (!options_.enforce || !judge_.has_generators()) return;
  std::call_once(has_begun_preparing_, [this] {
    preparation_.post_optional(0, [this] {
      judge_.prepare();
      judge_.prepare_for_mismatch();
    });
  });
}

bool Checker::on_load(const Load& load) {
  std::vector<LoadEvent> events;
  events.reserve(load.modules.size());
  for (const LoadedModule& module : load.modules)
    events.push_back(judge_module(judge_, load, module,
                                  [&](Traits traits) { return contents_.read(module, traits); }));
  const bool clean = std::none_of(events.begin(), events.end(), [](const LoadEvent& event) {
    return is_finding(event.verdict.kind);
  });
  const uint64_t load_id = ++last_load_id_;
  for (size_t i = 0; i < events.size(); ++i) {
    LoadEvent& event = events[i];
    event.load_id = load_id;
    // A call is refused whole, with any good modules in it.
    event.action = clean || !options_.enforce ? Action::kAllowed : Action::kDenied;
    alerting_.record(event, load.modules[i].bytes);
    publisher_.publish(std::move(event));
  }
  return clean;
}

void Checker::on_gap(Gap gap) {
  gap.workload = judge_.workload();
  alerting_.record(gap);
  publisher_.publish(std::move(gap));
}

}  // namespace cuwarden

#include "monitor/checker.h"

namespace cuwarden {

bool Checker::on_load(const Load& load) {
  std::vector<LoadEvent> events;
  events.reserve(load.modules.size());
  for (const LoadedModule& module : load.modules) events.push_back(check(module, load.time));
  const bool clean = std::none_of(events.begin(), events.end(), [](const LoadEvent& event) {
    return is_finding(event.verdict.kind);
  });
  const uint64_t load_id = ++last_load_id_;
  for (LoadEvent& event : events) {
    event.load_id = load_id;
    event.api = load.api;
    event.process = load.process;
    // A call is refused whole, with any good modules in it.
    event.action = clean || !options_.enforce ? Action::kAllowed : Action::kDenied;
    publisher_.publish(std::move(event));
  }
  return clean;
}

void Checker::on_gap(Gap gap) {
  gap.workload = judge_.workload();
  publisher_.publish(std::move(gap));
}

LoadEvent Checker::check(const LoadedModule& module, Time time) {
  LoadEvent event;
  event.module = facts_of(module);
  if (auto known = module.digest ? judge_.by_digest(*module.digest, time) : std::nullopt) {
    event.module.format = known->record->format;
    event.verdict = std::move(known->verdict);
  } else {
    event.verdict = judge_.by_contents(module.digest, *contents_.read(module), time);
  }
  return event;
}

}  // namespace cuwarden

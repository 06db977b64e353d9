#include "workload/declarations.h"

#include "workload/policy.h"

namespace cuwarden {

struct Declarations::State {
  WorkloadSettings settings;
};

Declarations::Declarations(std::unique_ptr<State> state) : state_(std::move(state)) {}
Declarations::~Declarations() = default;

Result<std::unique_ptr<Declarations>> Declarations::start(WorkloadSettings settings,
                                                          std::function<void(Notice)>) {
  return std::unique_ptr<Declarations>(
      new Declarations(std::make_unique<State>(State{std::move(settings)})));
}

void Declarations::prefetch(const Whereabouts&) {}

Declaration Declarations::of(const Whereabouts& process) {
  return decide(state_->settings,
                {.cgroup = process.cgroup, .users = {std::to_string(process.uid)}});
}

void Declarations::sweep() {}

}  // namespace cuwarden

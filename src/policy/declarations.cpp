#include "policy/declarations.h"

#include "identity/cgroup_cache.h"
#include "identity/container_finder.h"
#include "identity/identity.h"
#include "identity/pod_watch.h"
#include "identity/users.h"

namespace cuwarden {
namespace {

using namespace std::chrono_literals;
using Clock = PodTable::Clock;

// Longer than `pod_wait` can be.
constexpr auto kPodLinger = 2min;

bool is_complete(const std::shared_ptr<const ContainerRecord>& container) {
  return container && container->problem.empty();
}

}  // namespace

void Declaration::describe(Process& process) const {
  if (!container.id.empty() || pod) process.container = container;
  process.pod = pod;
  // A uid inside a container means nothing to the machine's list of users.
  const std::optional<uid_t> uid = container.id.empty() ? process.uid : user;
  const std::vector<std::string> names = uid ? names_of_user(*uid) : std::vector<std::string>();
  if (!names.empty()) process.user = names.front();
}

bool Declaration::stops_for(const Verdict& verdict, bool has_own_baseline) const {
  if (std::ranges::find_first_of(verdict.revoked_by, enforced_shared) != verdict.revoked_by.end())
    return true;
  return is_finding(verdict.kind) && (enforce || (kill_undeclared && !has_own_baseline));
}

struct Declarations::State {
  WorkloadSettings settings;
  CgroupTree cgroups;
  CgroupCache cache;
  std::unique_ptr<PodWatch> pods;

  // The caller holds the lock of `facts`.
  void search(const ProcessRef& process, CgroupFacts& facts) const {
    if (is_complete(facts.container)) return;
    // A runtime may put a container into a cgroup that was there before, and an engine may be back.
    const bool may_differ = facts.container || process.pid != facts.searched_for;
    if (facts.searched_at && (!may_differ || Clock::now() < *facts.searched_at + 1s)) return;
    auto found = find_container(process, cgroups, settings.runtime_roots);
    facts.searched_at = Clock::now();
    facts.searched_for = process.pid;
    if (found && (!found->is_guess || !facts.container)) {
      facts.container = std::make_shared<ContainerRecord>(std::move(*found));
    }
  }

  PodTable::Answer pod_of(const Pod& pod, std::shared_ptr<const PodRecord> known_before) const {
    if (known_before) {
      auto current = pods->table().find(pod);
      return {current ? std::move(current) : std::move(known_before)};
    }
    PodTable::Answer answer = pods->table().wait_for(pod, settings.kubernetes->pod_wait);
    if (!answer.record && !answer.is_surely_absent) pods->doubt();
    return answer;
  }
};

Declarations::Declarations(std::unique_ptr<State> state) : state_(std::move(state)) {}
Declarations::~Declarations() = default;

Result<std::unique_ptr<Declarations>> Declarations::start(WorkloadSettings settings,
                                                          std::function<void(Notice)> notify) {
  auto state = std::make_unique<State>();
  state->settings = std::move(settings);
  if (const auto& kubernetes = state->settings.kubernetes) {
    state->pods = TRY(PodWatch::start(*kubernetes, std::move(notify)));
  }
  return std::unique_ptr<Declarations>(new Declarations(std::move(state)));
}

Declaration Declarations::of(const ProcessRef& process) {
  const auto facts = state_->cache.at(process);
  std::unique_lock lock(facts->mutex);
  state_->search(process, *facts);
  const auto container = facts->container;
  PodTable::Answer pod;
  if (container && container->pod && state_->pods) {
    auto known_before = facts->last ? facts->last->pod : nullptr;
    lock.unlock();
    pod = state_->pod_of(*container->pod, std::move(known_before));
    lock.lock();
  }
  auto& last = facts->last;
  const auto user = user_of(process, container.get());
  if (!last || last->container != container || last->pod != pod.record || last->user != user ||
      !pod.reason.empty()) {
    const WorkloadSettings& settings = state_->settings;
    last = {container, pod.record, user,
            decide(settings, identify(settings, process.cgroup, user, container.get(), pod))};
    last->declaration.user = user;
  }
  return last->declaration;
}

void Declarations::sweep() {
  state_->cache.sweep(state_->cgroups, Clock::now());
  if (state_->pods) state_->pods->table().sweep(Clock::now() - kPodLinger);
}

}  // namespace cuwarden

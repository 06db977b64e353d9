#include "policy/declarations.h"

#include <atomic>

#include "base/text.h"
#include "identity/cgroup_cache.h"
#include "identity/container_finder.h"
#include "identity/identity.h"
#include "identity/pod_watch.h"
#include "identity/sandboxed_pods.h"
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
  process.slurm = slurm;
  if (slurm && !slurm->user.empty() && !parse_number<uid_t>(slurm->user)) {
    process.user = slurm->user;
    return;
  }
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
  std::atomic<std::shared_ptr<const WorkloadSettings>> settings;
  CgroupTree cgroups;
  CgroupCache cache;
  std::unique_ptr<PodWatch> pods;
  std::unique_ptr<SandboxedPods> sandboxed_pods;
  std::function<void(Notice)> notify;

  // For these two, the caller holds the lock of `facts`.
  void search_for_container(const ProcessRef& process, const Globs& runtime_roots,
                            CgroupFacts& facts) const {
    if (is_complete(facts.container)) return;
    // A runtime may put a container into a cgroup that was there before, and an engine may be back.
    const bool may_differ = facts.container || process.pid != facts.searched_for;
    if (facts.searched_at && (!may_differ || Clock::now() < *facts.searched_at + 1s)) return;
    auto found = find_container(process, cgroups, runtime_roots);
    facts.searched_at = Clock::now();
    facts.searched_for = process.pid;
    if (found && (!found->is_guess || !facts.container)) {
      facts.container = std::make_shared<ContainerRecord>(std::move(*found));
    }
  }

  void search_for_slurm_job(const ProcessRef& process, const SlurmSettings& slurm,
                            CgroupFacts& facts) const {
    if (facts.slurm &&
        (facts.slurm->problem.empty() || Clock::now() < facts.slurm_searched_at + 1s))
      return;
    auto found = find_slurm_job(process.cgroup, facts.container.get(), cgroups, slurm.records);
    if (!found) return;
    // No rule on accounts or partitions holds for such a job, so somebody has to hear of it.
    if (!facts.slurm && slurm.needs_prolog && !found->problem.empty()) {
      notify({"agent", "no_slurm_record", found->problem + "; check Prolog in slurm.conf", "", "",
              true});
    }
    facts.slurm = std::make_shared<const SlurmRecord>(std::move(*found));
    facts.slurm_searched_at = Clock::now();
  }

  PodTable::Answer pod_of(const Pod& pod, std::shared_ptr<const PodRecord> known_before,
                          std::chrono::milliseconds wait) const {
    if (known_before) {
      auto current = pods->table().find(pod);
      return {current ? std::move(current) : std::move(known_before)};
    }
    PodTable::Answer answer = pods->table().wait_for(pod, wait);
    if (!answer.record && !answer.is_surely_absent) pods->doubt();
    return answer;
  }
};

Declarations::Declarations(std::unique_ptr<State> state) : state_(std::move(state)) {}
Declarations::~Declarations() = default;

Result<std::unique_ptr<Declarations>> Declarations::start(WorkloadSettings settings,
                                                          std::function<void(Notice)> notify) {
  auto state = std::make_unique<State>();
  if (const auto& kubernetes = settings.kubernetes) {
    state->pods = TRY(PodWatch::start(*kubernetes, notify));
    state->sandboxed_pods =
        std::make_unique<SandboxedPods>(TRY(ApiClient::open(kubernetes->access)), notify);
  }
  state->notify = std::move(notify);
  state->settings = std::make_shared<const WorkloadSettings>(std::move(settings));
  return std::unique_ptr<Declarations>(new Declarations(std::move(state)));
}

std::shared_ptr<const WorkloadSettings> Declarations::settings() const {
  return state_->settings;
}

void Declarations::replace_settings(WorkloadSettings settings) {
  state_->settings = std::make_shared<const WorkloadSettings>(std::move(settings));
}

Declaration Declarations::of(const ProcessRef& process) {
  const auto settings = this->settings();
  const auto facts = state_->cache.at(process);
  std::unique_lock lock(facts->mutex);
  state_->search_for_container(process, settings->runtime_roots, *facts);
  state_->search_for_slurm_job(process, settings->slurm, *facts);
  const auto slurm = facts->slurm;
  // A job's own cgroup is better evidence than a guess.
  const bool is_guess = facts->container && facts->container->is_guess;
  const auto container = slurm && is_guess ? nullptr : facts->container;
  PodTable::Answer pod;
  if (container && container->pod && settings->kubernetes) {
    auto known_before = facts->last ? facts->last->pod : nullptr;
    lock.unlock();
    pod = state_->pod_of(*container->pod, std::move(known_before), settings->kubernetes->pod_wait);
    lock.lock();
  }
  auto& last = facts->last;
  const auto user = slurm && slurm->uid ? slurm->uid : user_of(process, container.get());
  if (!last || last->settings != settings || last->slurm != slurm || last->container != container ||
      last->pod != pod.record || last->user != user || !pod.reason.empty()) {
    Identity identity = identify(*settings, process.cgroup, user, container.get(), pod);
    if (slurm) add_slurm_job(settings->slurm, *slurm, identity);
    last = {settings, slurm, container, pod.record, user, decide(*settings, identity)};
    last->declaration.user = user;
  }
  return last->declaration;
}

Status Declarations::wait_for_pods(std::chrono::seconds limit) {
  return state_->pods ? state_->pods->table().wait_for_list(limit) : Ok{};
}

bool Declarations::is_node_software(const Process& process) const {
  const Identity identity{
      .cgroup = process.cgroup, .container = process.container, .pod = process.pod};
  return decide(*settings(), identity).is_node_software;
}

std::vector<Gap> Declarations::gaps_for_sandboxed_pods() {
  const auto settings = this->settings();
  std::vector<Gap> gaps;
  if (!settings->kubernetes) return gaps;
  const Globs& sandboxes = settings->kubernetes->sandboxes;
  for (const auto& record : state_->sandboxed_pods->find_new(state_->pods->table(), sandboxes)) {
    gaps.push_back(
        {.reason = fmt::format("the pod has a GPU under runtime class {}, on a kernel of its own, "
                               "where the agent cannot see what is loaded",
                               record->runtime_class),
         .process = Process{.pod = record->pod},
         .workload = decide(*settings, {.pod = record->pod, .claim = record->claim}).workload});
  }
  return gaps;
}

void Declarations::sweep() {
  state_->cache.sweep(state_->cgroups, Clock::now());
  if (state_->pods) state_->pods->table().sweep(Clock::now() - kPodLinger);
}

}  // namespace cuwarden

// How the agent follows the one before it, and makes way for the next.

#include "agent/agent.h"
#include "base/tell.h"
#include "identity/slurm.h"

namespace cuwarden {

Status Agent::find_predecessor() {
  std::optional<Predecessor> other = Predecessor::find(post_);
  if (must_take_over_ && !other)
    return fail(
        "no agent answers for this state folder and cgroup; changing those takes a restart");
  if (other && !takes_over_) {
    tell("another agent has this state folder and cgroup, so both will report; see --take-over");
    return Ok{};
  }
  if (!other && takes_over_) tell("there is no agent to relieve for this state folder and cgroup");
  is_on_duty_ = true;
  predecessor_ = std::move(other);
  return Ok{};
}

void Agent::begin_duty(HostSensor& sensor, std::vector<Process> ended) {
  const bool has_relieved =
      predecessor_ && sensor.take_over([this] { return predecessor_->relieve(); });
  if (has_relieved) notify({"agent", "took_over", "the agent before it has watched until now"});
  if (predecessor_ && !has_relieved) {
    predecessor_.reset();
    ended = inventory_.restore();
  }
  if (is_on_duty_ && !has_relieved) report_absence(sensor, ended);
  sensor.report_early_processes();
  if (!is_on_duty_) return;
  // On a full disk, `renew` tries again.
  (void)duty_.begin();
  if (const Status opened = successors_.open(post_); !opened)
    notify({"agent", "no_handover", "an upgrade will leave a gap: " + opened.error().message});
}

void Agent::report_absence(HostSensor& sensor, const std::vector<Process>& ended) {
  const auto absence = duty_.absence();
  if (!absence) return;
  const std::vector<HostProcess> running = sensor.take_early_processes();
  const auto slurm_jobs = slurm_jobs_since(absence->outage.start, config_.workloads.slurm.records);
  Gap gap{.reason = describe_outage(*absence, slurm_jobs), .outage = absence->outage};
  const auto is_job = [this](const HostProcess& process) {
    return process.ref.cgroup_id == 0 || !declarations_->of(process.ref).is_node_software;
  };
  const auto was_job = [this](const Process& process) {
    return !declarations_->is_node_software(process);
  };
  if (absence->is_routine && slurm_jobs.empty() && std::ranges::none_of(ended, was_job) &&
      std::ranges::none_of(running, is_job)) {
    return notify({"agent", "outage", gap.reason + "; no job was found"});
  }
  if (running.empty() && ended.empty()) return pipeline_.on_gap({}, gap);
  for (const Process& process : ended) {
    gap.process = process;
    pipeline_.on_gap({}, gap);
  }
  for (const HostProcess& process : running) {
    gap.process = process.process;
    pipeline_.on_gap(process.ref, gap);
  }
}

void Agent::record_status(HostSensor& sensor) {
  AgentStatus status{std::string(version_), sensor.condition().drivers.size(),
                     baselines_.fault_count()};
  const auto settings = declarations_->settings();
  for (const auto& baseline : baselines_.in_use()) {
    const BaselineHeader& header = baseline->header();
    status.baselines.push_back({baseline->digest(), header.workload, header.release,
                                header.serial.value_or(0), header.is_deny_list(),
                                std::ranges::count(settings->shared, header.workload) != 0});
  }
  status_record_.update(status);
}

void Agent::follow_predecessor() {
  if (predecessor_ && predecessor_->has_finished()) {
    predecessor_.reset();
    maintenance_.post(kInventory, [this] { inventory_.restore(); });
    // It may have been outside the group, and so have kept its last files private.
    if (!config_.state_group.empty()) maintenance_.post(kTidy, [this] { apply_state_group(); });
  }
  if (const Status listening = last_tick_to_listen_ ? listen() : Ok{}; !listening)
    notify(fault("not_listening", listening.error().message));
}

void Agent::hand_over() {
  HostSensor& sensor = *sensor_;
  sensor.mute();
  successors_.answer();
  sensor.finish_discovery();
  notify({"agent", "handed_over", "a new agent watches from here on"});
  finish();
  successors_.close();
}

}  // namespace cuwarden

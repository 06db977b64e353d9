// How the agent takes new settings, keys and baselines.

#include "agent/agent.h"
#include "base/text.h"
#include "policy/config_review.h"

namespace cuwarden {

void Agent::warn_of_settings(const WorkloadSettings& settings) {
  for (std::string& fault : faults_of_user_names(settings))
    notify({"agent", "unknown_user", std::move(fault)});
}

// Gives whether the settings were replaced.
bool Agent::reload_config(bool is_asked_for) {
  const auto refuse = [this](const Error& error) {
    notify(fault("reload_refused", error.message + "; the last good configuration stays in use"));
    return false;
  };
  const auto next = config_watch_.read_again();
  if (!next) return refuse(next.error());
  const RestartNeed need = restart_needed_for(config_, *next);
  if (!need.keys.empty()) {
    notify(
        {.type = "agent",
         .status = "restart_needed",
         .reason = fmt::format("a change of {} takes a restart{}", join(need.keys, ", "),
                               need.holds_back_all ? ", and no other key changes until then" : ""),
         // A new `rollout` says that a restart is on its way.
         .is_fault = need.holds_back_all && next->rollout == config_.rollout});
  }
  if (need.holds_back_all) return false;
  if (const Status taken = baselines_.reconfigure(*next, is_asked_for); !taken)
    return refuse(taken.error());
  // First, so that no new rule meets the old baselines.
  baselines_.refresh();
  declarations_->replace_settings(next->workloads);
  if (level_filter_) level_filter_->set_level(next->events_level);
  warn_of_settings(next->workloads);
  return true;
}

void Agent::reload(HostSensor& sensor) {
  const bool is_asked_for = is_reload_asked_for_.exchange(false);
  const bool has_new_settings =
      (config_watch_.has_settled_change() || is_asked_for) && reload_config(is_asked_for);
  if (has_new_settings || baselines_.refresh()) {
    // What was `known` by its digest may need its bytes now.
    sensor.forget_copies();
    running_.note_reload();
    maintenance_.post(kRecheck, [this] { pipeline_.recheck_running_processes(); });
    maintenance_.post(kIndex, [this] { baselines_.judges().index_closed_baselines(); });
  }
  if (has_new_settings) notify({"agent", "reloaded", "the configuration and the keys are in use"});
  remember_open_baselines();
}

}  // namespace cuwarden

#include "cli/agent_settings.h"

#include <unistd.h>

#include "alerts/state_folder.h"
#include "baseline/baseline.h"
#include "output/status_server.h"

namespace cuwarden {

Result<AgentConfig> settings_from(const AgentOptions& options) {
  std::optional<std::string> path = options.config;
  if (!path && !options.baselines && access(kInstalledConfig, F_OK) == 0) path = kInstalledConfig;
  AgentConfig config = path ? TRY(read_agent_config(*path)) : AgentConfig{};
  const auto set = [](std::string& setting, const std::optional<std::string>& flag,
                      std::string_view name) -> Status {
    // An unset shell variable must not turn `--cgroup "$X"` into the whole machine.
    if (flag && flag->empty()) return fail("{} is empty", name);
    if (flag) setting = *flag;
    return Ok{};
  };
  TRY(set(config.baselines, options.baselines, "--baselines"));
  TRY(set(config.events, options.events, "--events"));
  TRY(set(config.state, options.state, "--state"));
  TRY(set(config.cgroup, options.cgroup, "--cgroup"));
  TRY(set(config.listen, options.listen, "--listen"));
  TRY(set(config.workloads.default_workload, options.default_workload, "--default-workload"));
  if (options.listen) TRY(check_listen_address(*options.listen));
  if (options.default_workload) TRY(check_workload_name(*options.default_workload));
  if (options.allow_unsigned || !options.trusted_keys.empty()) {
    config.allow_unsigned = options.allow_unsigned;
    config.trust = options.trusted_keys;
  }
  config.drivers.insert(config.drivers.end(), options.drivers.begin(), options.drivers.end());
  config.workloads.enforce_all |= options.enforce;
  if (config.state.empty()) config.state = TRY(default_state_folder());
  return config;
}

}  // namespace cuwarden

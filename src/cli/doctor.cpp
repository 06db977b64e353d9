#include "agent/checkup.h"
#include "cli/agent_settings.h"
#include "cli/output.h"

namespace cuwarden {

Result<int> doctor(const AgentOptions& options) {
  constexpr const char* kInstalledConfig = "/etc/cuwarden/agent.yaml";
  AgentOptions chosen = options;
  if (!options.config && !options.baselines && access(kInstalledConfig, F_OK) == 0) {
    chosen.config = kInstalledConfig;
  }
  const Checkup checkup = check_up(TRY(settings_from(chosen)));
  TRY(print(checkup.text));
  return checkup.has_passed ? kExitClean : kExitFindings;
}

}  // namespace cuwarden

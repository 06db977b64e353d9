#include <unistd.h>

#include "agent/service.h"
#include "agent/trials.h"
#include "base/tell.h"
#include "cli/agent_settings.h"
#include "sensor/ebpf/privileges.h"

namespace cuwarden {

Result<int> agent(const AgentOptions& options) {
  const auto read_config = [options]() -> Result<AgentConfig> {
    AgentConfig config = TRY(settings_from(options));
    TRY(check_trust_settings(config));
    return config;
  };
  AgentSetup setup{TRY(ConfigWatch::open(read_config)), CUWARDEN_VERSION,
                   options.takes_over || options.must_take_over, options.must_take_over};
  TRY(check_privileges());
  for (const Trial& trial : try_machine()) {
    if (trial.outcome) continue;
    if (trial.was_tried) return trial.outcome.error();
    tell(fmt::format("the trial of {} was left out: {}", trial.subject,
                     trial.outcome.error().message));
  }
  _exit(serve(std::move(setup)) ? kExitClean : kExitError);
}

}  // namespace cuwarden

#include "agent/checkup.h"
#include "agent/unit_sandbox.h"
#include "cli/agent_settings.h"
#include "cli/output.h"

namespace cuwarden {

Result<int> doctor(const AgentOptions& options) {
  const AgentConfig config = TRY(settings_from(options));
  if (!options.checks_here && !options.has_own_settings()) {
    if (const auto restrictions = restrictions_of_service(); !restrictions.empty()) {
      TRY(print(checkup_line("ok", "service", "what follows is tried as cuwarden.service runs")));
      return run_self_under(restrictions, {"doctor", "--here"});
    }
  }
  const Checkup checkup = check_up(config);
  TRY(print(checkup.text));
  return checkup.has_passed ? kExitClean : kExitFindings;
}

}  // namespace cuwarden

#include "agent/checkup.h"
#include "cli/agent_settings.h"
#include "cli/output.h"

namespace cuwarden {

Result<int> doctor(const AgentOptions& options) {
  const Checkup checkup = check_up(TRY(settings_from(options)));
  TRY(print(checkup.text));
  return checkup.has_passed ? kExitClean : kExitFindings;
}

}  // namespace cuwarden

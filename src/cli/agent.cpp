#include <unistd.h>

#include "agent/service.h"
#include "cli/agent_settings.h"
#include "sensor/ebpf/privileges.h"

namespace cuwarden {

Result<int> agent(const AgentOptions& options) {
  AgentConfig config = TRY(settings_from(options));
  TRY(check_trust_settings(config));
  TRY(check_privileges());
  _exit(serve(std::move(config), CUWARDEN_VERSION) ? kExitClean : kExitError);
}

}  // namespace cuwarden

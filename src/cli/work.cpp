#include <unistd.h>

#include "base/worker.h"
#include "cli/commands.h"
#include "monitor/description.h"
#include "sensor/ebpf/drivers.h"

namespace cuwarden {

Result<int> work(std::string_view job) {
  if (job == kExamineJob) {
    TRY(serve_requests(examine_library));
  } else {
    const Traits traits = job == kReadWithTraitsJob ? Traits::kFind : Traits::kSkip;
    TRY(serve_requests([traits](Bytes module) { return describe_module(module, traits); }));
  }
  _exit(kExitClean);
}

}  // namespace cuwarden

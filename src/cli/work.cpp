#include <unistd.h>

#include "cli/commands.h"
#include "pipeline/read_record.h"
#include "platform/call_stack.h"
#include "platform/worker.h"
#include "sensor/ebpf/caller_files.h"
#include "sensor/ebpf/drivers.h"

namespace cuwarden {

Result<int> work(std::string_view job) {
  if (job == kExamineJob) {
    TRY(serve_requests([](Bytes, Bytes file) { return examine_library(file); }));
  } else if (job == kUnwindJob) {
    TRY(serve_requests([](Bytes stack, Bytes file) { return frames_within(file, stack); }));
  } else {
    const Traits traits = job == kReadWithTraitsJob ? Traits::kFind : Traits::kSkip;
    TRY(serve_requests([traits](Bytes module, Bytes) { return describe_module(module, traits); }));
  }
  _exit(kExitClean);
}

}  // namespace cuwarden

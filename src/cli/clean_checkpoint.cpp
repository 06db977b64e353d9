#include "base/tell.h"
#include "checkpoint/breakpoints.h"
#include "cli/commands.h"

namespace cuwarden {

Result<int> clean_checkpoint(const CleanCheckpointOptions& options) {
  const Cleaning done = TRY(remove_breakpoints(options.folder, options.root, options.drivers));
  tell(done.drivers.empty()
           ? "the checkpoint has no file named libcuda.so; name any other driver with --driver"
           : fmt::format("removed {} of {}", counted(done.breakpoints, "breakpoint"),
                         join(done.drivers, ", ")));
  return kExitClean;
}

}  // namespace cuwarden

#include "base/atomic_file.h"
#include "base/tell.h"
#include "base/text.h"
#include "baseline/baseline_file.h"
#include "cli/commands.h"

namespace cuwarden {
namespace {

// The result lasts no longer than any of its parts, and is no older.
void merge_labels(BaselineHeader& merged, const BaselineHeader& other) {
  if (merged.release != other.release) merged.release.clear();
  merged.serial = std::max(merged.serial, other.serial);
  if (other.expires)
    merged.expires = std::min(merged.expires.value_or(*other.expires), *other.expires);
}

}  // namespace

Result<int> merge_baselines(const MergeOptions& options) {
  const Destination& destination = options.destination;
  TRY(check_output(destination.output));
  const UpdateLock lock(destination.output);
  Baseline merged = TRY(read_baseline(options.baselines.front()));
  for (size_t i = 1; i < options.baselines.size(); ++i) {
    Baseline other = TRY(read_baseline(options.baselines[i]));
    if (destination.workload.empty() && other.header.workload != merged.header.workload) {
      return fail(
          R"(the baselines belong to the workloads "{}" and "{}"; name the result's with --workload)",
          merged.header.workload, other.header.workload);
    }
    if (merged.header.workload == other.header.workload &&
        merged.header.release == other.header.release &&
        merged.header.serial != other.header.serial) {
      tell(
          fmt::format("warning: {} has another serial of the same release, so the result may trust "
                      "again what the later edition withdrew",
                      options.baselines[i]));
    }
    merge_labels(merged.header, other.header);
    merged.absorb(std::move(other));
  }
  if (!destination.workload.empty()) merged.header.workload = destination.workload;
  TRY(check_workload_name(merged.header.workload));
  inherit_from_replaced(destination.output, merged);
  TRY(save_baseline(destination.output, destination.labels, merged));
  tell(fmt::format("{}: merged {} and {} into {}", merged.header.workload,
                   counted(merged.modules.size(), "module"),
                   counted(merged.revocations.size(), "revocation"), destination.output));
  return kExitClean;
}

}  // namespace cuwarden

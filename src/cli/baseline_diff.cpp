#include "baseline/baseline_file.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "output/diff_output.h"

namespace cuwarden {

Result<int> diff_baseline(const DiffOptions& options) {
  const Baseline before = TRY(read_baseline(options.before));
  const Baseline after = TRY(read_baseline(options.after));
  const BaselineDiff diff = diff_baselines(before, after);
  const Review review = review_changes(before, after, now());
  TRY(print((options.json ? diff_json : diff_markdown)(before.header, after.header, diff, review,
                                                       options.kernels)));
  return options.exit_code && !diff.is_empty() ? kExitFindings : kExitClean;
}

}  // namespace cuwarden

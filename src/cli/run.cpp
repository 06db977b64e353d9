#include <filesystem>

#include "cli/baselines.h"
#include "cli/commands.h"
#include "cli/run_recorder.h"
#include "cli/watched.h"
#include "pipeline/checker.h"

namespace cuwarden {

Result<int> run(const RunOptions& options) {
  const Judge judge(TRY(open_baselines(options.reference)));
  for (const std::string& baseline : options.reference.baselines) {
    std::error_code ignored;
    if (options.events && std::filesystem::equivalent(*options.events, baseline, ignored)) {
      return fail("--events names the baseline {}, which that would damage", baseline);
    }
  }
  RunRecorder recorder(options, judge);
  if (options.state.folder) TRY(recorder.open());
  const auto publisher = TRY(make_publisher(options.events));
  Checker checker(judge, *publisher, {options.enforce, options.events.has_value(), &recorder});
  const Watched watched = TRY(
      watch_command(options.command,
                    options.enforce ? protocol::Mode::kEnforce : protocol::Mode::kReport, checker));
  recorder.finish();
  if (!watched.ending.start_error.empty()) return pass_on(watched.ending);

  const Tally tally = publisher->tally();
  const bool intact = publisher->is_intact();
  tell(fmt::format("{}: {}{}{}", workloads_of(judge),
                   tally.is_empty() ? "no GPU module was loaded" : tally.describe(),
                   unentered_remark(watched), intact ? "" : "; some events could not be written"));
  if (tally.findings() != 0 && options.error_exitcode != 0) {
    return pass_on(watched.ending, options.error_exitcode);
  }
  return pass_on(watched.ending, intact ? kExitClean : kExitOwnError);
}

}  // namespace cuwarden

#include "cli/baselines.h"
#include "cli/commands.h"
#include "cli/watched.h"
#include "monitor/checker.h"

namespace cuwarden {
namespace {

std::string summary(const Tally& tally) {
  if (tally.modules() == 0 && tally.findings() == 0) return "no GPU module was loaded";
  const uint64_t findings = tally.findings();
  return fmt::format("{} checked: {}; {}{}", counted(tally.modules(), "module"), tally.describe(),
                     findings == 0 ? "no findings" : counted(findings, "finding"),
                     tally.denied == 0 ? "" : fmt::format(", {} denied", tally.denied));
}

}  // namespace

Result<int> run(const RunOptions& options) {
  const Judge judge(TRY(open_baselines(options.baselines)));
  const auto publisher = TRY(make_publisher(options.events));
  Checker checker(judge, *publisher, {options.enforce, options.events.has_value()});
  const Watched watched = TRY(
      watch_command(options.command,
                    options.enforce ? protocol::Mode::kEnforce : protocol::Mode::kReport, checker));
  if (!watched.ending.start_error.empty()) return pass_on(watched.ending);

  const Tally tally = publisher->tally();
  const bool intact = publisher->is_intact();
  tell(fmt::format("{}: {}{}{}", judge.workload(), summary(tally), unentered_remark(watched),
                   intact ? "" : "; some events could not be written"));
  if (tally.findings() != 0 && options.error_exitcode != 0) {
    return pass_on(watched.ending, options.error_exitcode);
  }
  return pass_on(watched.ending, intact ? kExitClean : kExitOwnError);
}

}  // namespace cuwarden

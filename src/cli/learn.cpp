#include "cli/commands.h"
#include "cli/watched.h"
#include "pipeline/learner.h"

namespace cuwarden {
namespace {

// Why the run cannot have shown all that the workload loads.
std::set<std::string> shortfalls(const Ending& ending, const Tally& tally) {
  std::set<std::string> reasons;
  if (ending.status != 0) reasons.insert("the learned command " + ending.describe());
  if (tally.uncovered + tally.lost != 0)
    reasons.insert("the sensor did not see all of the learned run");
  return reasons;
}

}  // namespace

Result<int> learn(const LearnOptions& options) {
  const Destination& destination = options.destination;
  TRY(check_destination(destination));

  Outputs outputs;
  TRY(outputs.add_for_command(std::nullopt, Outputs::Writing::kQueued));
  Learner learner(outputs);
  const Watched watched = TRY(watch_command(options.command, protocol::Mode::kLearn, learner));
  outputs.flush_terminal();
  if (!watched.ending.start_error.empty()) return pass_on(watched.ending);

  Baseline learned = learner.take();
  const Tally tally = outputs.tally();
  if (learned.modules.empty()) {
    tell(fmt::format(
        "{}: no {}GPU module was seen to load{}, so {} was not written{}", destination.workload,
        tally.modules() != 0 ? "readable " : "",
        watched.ending.status == 0 ? "" : ", and the command " + watched.ending.describe(),
        destination.output, unentered_remark(watched)));
    return pass_on(watched.ending, kExitOwnError);
  }
  learned.header.gpus = watched.gpus;
  learned.header.incomplete = shortfalls(watched.ending, tally);
  const bool fell_short = !learned.header.incomplete.empty();
  // Learning again would not help with these, so they do not hold the baseline back.
  if (const uint64_t unreadable = tally.modules(); unreadable != 0) {
    learned.header.incomplete.insert(counted(unreadable, "loaded module") + " could not be read");
  }
  const std::string stored = TRY(store_found(destination, std::move(learned), fell_short));
  tell(fmt::format("{}: learned {}{}", destination.workload, stored, unentered_remark(watched)));
  return pass_on(watched.ending, fell_short ? kExitOwnError : kExitClean);
}

}  // namespace cuwarden

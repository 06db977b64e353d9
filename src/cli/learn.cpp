#include <unistd.h>

#include "base/atomic_file.h"
#include "baseline/baseline_file.h"
#include "cli/commands.h"
#include "cli/watched.h"
#include "monitor/learner.h"

namespace cuwarden {
namespace {

// What the learned modules are added to.
Result<Baseline> starting_point(const LearnOptions& options) {
  if (!options.append || access(options.output.c_str(), F_OK) != 0) {
    Baseline empty;
    empty.header.workload = options.workload;
    return empty;
  }
  Baseline existing = TRY(read_baseline(options.output));
  if (existing.header.workload != options.workload) {
    return fail(R"({} belongs to the workload "{}", not "{}")", options.output,
                existing.header.workload, options.workload);
  }
  return existing;
}

// Why the run cannot have shown all that the workload loads.
std::set<std::string> shortfalls(const Ending& ending, const Tally& tally) {
  std::set<std::string> reasons;
  if (ending.status != 0) reasons.insert("the learned command " + ending.describe());
  if (tally.uncovered + tally.lost != 0)
    reasons.insert("the sensor did not see all of the learned run");
  return reasons;
}

// Returns what to tell of it. A run that fell short never replaces a good baseline.
Result<std::string> store(const LearnOptions& options, Baseline learned, bool fell_short) {
  // Ranks of one job may append at the same time, so the file is read again under the lock.
  const FileDescriptor lock = TRY(lock_for_update(options.output));
  Baseline baseline = TRY(starting_point(options));
  const size_t before = baseline.modules.size();
  const size_t seen = learned.modules.size();
  const std::string reasons = join(learned.header.incomplete, ", and ");
  baseline.absorb(std::move(learned));

  const std::string path = options.output + (fell_short ? ".incomplete" : "");
  TRY(write_baseline(path, baseline));
  std::string text = fmt::format("learned {} into {}", counted(seen, "module"), path);
  if (options.append) text += fmt::format(" ({} new)", baseline.modules.size() - before);
  if (!reasons.empty()) text += ", marked incomplete because " + reasons;
  if (fell_short) text += fmt::format("; {} was not written", options.output);
  return text;
}

}  // namespace

Result<int> learn(const LearnOptions& options) {
  // The run may take hours, so all that can fail is tried first.
  TRY(check_workload_name(options.workload));
  TRY(check_writable(options.output));
  TRY(starting_point(options));

  const auto publisher = TRY(make_publisher(std::nullopt));
  Learner learner(*publisher);
  const Watched watched = TRY(watch_command(options.command, protocol::Mode::kLearn, learner));
  if (!watched.ending.start_error.empty()) return pass_on(watched.ending);

  Baseline learned = learner.take();
  const Tally tally = publisher->tally();
  if (learned.modules.empty()) {
    tell(fmt::format(
        "{}: no GPU module was seen to load{}, so {} was not written{}", options.workload,
        watched.ending.status == 0 ? "" : ", and the command " + watched.ending.describe(),
        options.output, unentered_remark(watched)));
    return pass_on(watched.ending, kExitOwnError);
  }
  learned.header.gpus = watched.gpus;
  learned.header.incomplete = shortfalls(watched.ending, tally);
  const bool fell_short = !learned.header.incomplete.empty();
  // Learning again would not help with these, so they do not hold the baseline back.
  if (const uint64_t unreadable = tally.modules(); unreadable != 0) {
    learned.header.incomplete.insert(counted(unreadable, "loaded module") + " could not be read");
  }
  const std::string stored = TRY(store(options, std::move(learned), fell_short));
  tell(fmt::format("{}: {}{}", options.workload, stored, unentered_remark(watched)));
  return pass_on(watched.ending, fell_short ? kExitOwnError : kExitClean);
}

}  // namespace cuwarden

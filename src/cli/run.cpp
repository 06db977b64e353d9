#include <poll.h>

#include <filesystem>

#include "cli/commands.h"
#include "cli/watched.h"
#include "pipeline/pipeline.h"

namespace cuwarden {
namespace {

// By then every load is explained, and only gaps may be left to store.
constexpr std::chrono::seconds kFinishLimit(10);

Pipeline::Setup setup_for(const RunOptions& options, const std::shared_ptr<const Judge>& judge) {
  const Declaration declaration{.workload = judge->workload(), .enforce = options.enforce};
  return {.identify = [declaration](const ProcessRef&) { return Declaration(declaration); },
          .judge_for = [judge](const std::string&) { return judge; },
          .enforce = [](const ProcessRef&) { return Action::kDenied; },
          .notify = [](const Notice& notice) { tell(notice.reason); },
          .needs_every_origin = options.events.has_value()};
}

// It may be the very pipe that the events are stuck in.
bool is_standard_error_stalled() {
  pollfd stream{STDERR_FILENO, POLLOUT, 0};
  return poll(&stream, 1, 0) == 0;
}

}  // namespace

Result<int> run(const RunOptions& options) {
  const auto judge = std::make_shared<const Judge>(
      TRY(open_baselines(options.reference.baselines, options.reference.trusted_keys)));
  for (const std::string& baseline : options.reference.baselines) {
    std::error_code ignored;
    if (options.events && std::filesystem::equivalent(*options.events, baseline, ignored)) {
      return fail("--events names the baseline {}, which that would damage", baseline);
    }
  }
  // A clean run never touches the default folder.
  const StateOptions& state = options.state;
  AlertStore store(state.folder ? *state.folder : default_state_folder(), state.limits);
  store.use_baselines(judge->baselines().files());
  if (state.folder) TRY(store.open());
  Outputs outputs;
  TRY(outputs.add_for_command(options.events, Outputs::Writing::kQueued));
  ContentReader contents;
  Pipeline pipeline(setup_for(options, judge), contents, store, outputs);
  const Watched watched = TRY(watch_command(
      options.command, options.enforce ? protocol::Mode::kEnforce : protocol::Mode::kReport,
      pipeline));
  pipeline.finish(kFinishLimit);
  const Status stored = store.flush();
  const bool is_whole = outputs.flush();
  if (!watched.ending.start_error.empty()) return pass_on(watched.ending);

  const Tally tally = outputs.tally();
  if (is_whole || !is_standard_error_stalled()) {
    if (!stored) tell("some findings are missing from the alerts: " + stored.error().message);
    tell(fmt::format("{}: {}{}{}", judge->baselines().describe_workloads(),
                     tally.is_empty() ? "no GPU module was loaded" : tally.describe(),
                     unentered_remark(watched),
                     is_whole ? "" : "; some events could not be written"));
  }
  if (tally.findings() != 0 && options.error_exitcode != 0) {
    return pass_on(watched.ending, options.error_exitcode);
  }
  return pass_on(watched.ending, is_whole ? kExitClean : kExitOwnError);
}

}  // namespace cuwarden

#include <filesystem>

#include "cli/commands.h"
#include "cli/watched.h"
#include "pipeline/pipeline.h"

namespace cuwarden {
namespace {

// By then every load is explained, and only gaps may be left to store.
constexpr std::chrono::seconds kFinishLimit(10);

Pipeline::Setup setup_for(const RunOptions& options, const std::shared_ptr<const Judge>& judge,
                          Outputs& outputs) {
  const Declaration declaration{.workload = judge->workload(), .enforce = options.enforce};
  return {.identify = [declaration](const ProcessRef&) { return Declaration(declaration); },
          .judge_for = [judge](const Declaration&) { return judge; },
          .enforce = [](const ProcessRef&) { return Action::kDenied; },
          .notify = [&outputs](const Notice& notice) { outputs.tell(notice.reason); },
          .needs_every_origin = options.events.has_value()};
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
  const StateOptions& state = options.state;
  // It is never destroyed, as its thread may be stuck in a write.
  static AlertStore& store =
      *new AlertStore(state.folder ? *state.folder : default_state_folder(), state.limits);
  store.use_baselines(judge->baselines().files());
  // A clean run never touches the default folder.
  if (const Status opened = state.folder ? store.open() : Ok{};
      !opened && opened.error().number != EBUSY)
    return opened.error();
  Outputs outputs;
  TRY(outputs.add_for_command(options.events, Outputs::Writing::kQueued));
  ContentReader contents;
  Pipeline pipeline(setup_for(options, judge, outputs), contents, store, outputs);
  const Watched watched = TRY(watch_command(
      options.command, options.enforce ? protocol::Mode::kEnforce : protocol::Mode::kReport,
      pipeline));
  pipeline.finish(kFinishLimit);
  const Status stored = store.flush();
  const bool is_whole = outputs.flush();
  const Tally tally = outputs.tally();
  if (!stored) outputs.tell("some findings are missing from the alerts: " + stored.error().message);
  if (watched.ending.start_error.empty()) {
    outputs.tell(fmt::format("{}: {}{}{}", judge->baselines().describe_workloads(),
                             tally.is_empty() ? "no GPU module was loaded" : tally.describe(),
                             unentered_remark(watched),
                             is_whole ? "" : "; some events could not be written"));
  }
  outputs.flush_terminal();
  if (tally.findings() != 0 && options.error_exitcode != 0) {
    return pass_on(watched.ending, options.error_exitcode);
  }
  return pass_on(watched.ending, is_whole ? kExitClean : kExitOwnError);
}

}  // namespace cuwarden

#include "base/tell.h"
#include "cli/alert_options.h"
#include "output/outputs.h"
#include "pipeline/file_check.h"
#include "pipeline/recorded_events.h"
#include "pipeline/replayer.h"

namespace cuwarden {
namespace {

int status_of(Outputs& outputs, bool has_read_all) {
  if (!outputs.flush() || !has_read_all) return kExitError;
  return outputs.tally().findings() != 0 ? kExitFindings : kExitClean;
}

Result<int> verify_files(const VerifyOptions& options, const Judge& judge, Outputs& outputs) {
  CheckedFiles checked = TRY(check_files(options.inputs, judge));
  for (FileEvent& event : checked.events) outputs.publish(std::move(event));
  for (const PathNote& unread : checked.unread)
    outputs.publish(
        Gap{.reason = unread.message, .path = unread.path, .workload = judge.workload()});
  const Tally tally = outputs.tally();
  tell(fmt::format("{}: {}{}", judge.baselines().describe_workloads(),
                   tally.is_empty() ? "no GPU code was found" : tally.describe(),
                   skipped_remark(checked)));
  return status_of(outputs, checked.unread.empty());
}

Result<int> replay(const VerifyOptions& options, const BaselineSet& baselines, Outputs& outputs) {
  const std::set<std::string> workloads =
      options.workload ? std::set{*options.workload} : baselines.workloads();
  RecordedEvents recorded = TRY(read_recorded_events(options.events, workloads));
  if (recorded.count == 0) {
    return fail("there is no event of the workload {} to replay{}", join(workloads, " or "),
                recorded.of_others == 0 ? "" : "; choose another with --workload");
  }
  AlertReader store = TRY(open_alerts_if_readable(options.state));
  std::vector<SharedBaseline> previous;
  previous.reserve(options.previous.size());
  for (const std::string& path : options.previous) previous.push_back(TRY(open_signed(path, {})));
  KnownBaselines earlier = TRY(KnownBaselines::of(previous, store));
  size_t unsure = 0;
  std::set<std::string> missing;
  for (auto& [own, events] : recorded.modules) {
    // A load has only the baselines of its own workloads, unless the user says otherwise.
    std::vector<SharedBaseline> files;
    for (const SharedBaseline& file : baselines.files()) {
      if (options.workload || own.contains(file->header().workload)) files.push_back(file);
    }
    for (const LoadEvent& event : events) {
      const std::string& shared = event.verdict.shared;
      if (!shared.empty() && !baselines.workloads().contains(shared)) missing.insert(shared);
    }
    unsure += Replayer(Judge(files), store, earlier).judge_again(events);
    for (LoadEvent& event : events) outputs.publish(std::move(event));
  }
  for (Gap& gap : recorded.gaps) outputs.publish(std::move(gap));
  if (!missing.empty()) {
    tell(fmt::format("the agent also applied the shared baselines of {}; add those with --baseline",
                     join(missing, " and ")));
  }
  if (unsure != 0) {
    tell(
        fmt::format("{} may yet be equivalent or revoked: the code is in no evidence (--state), "
                    "earlier baseline (--previous) or file here",
                    counted(unsure, "unknown module")));
  }
  tell(fmt::format(
      "{}: replayed {}{}; {}{}", baselines.describe_workloads(), counted(recorded.count, "event"),
      recorded.of_others == 0 ? ""
                              : fmt::format(", but not {} of other workloads", recorded.of_others),
      outputs.tally().describe(),
      recorded.damaged == 0 ? ""
                            : "; " + counted(recorded.damaged, "line") + " could not be read"));
  return status_of(outputs, recorded.damaged == 0);
}

}  // namespace

Result<int> verify(const VerifyOptions& options) {
  if (options.events.empty() && options.inputs.paths.empty())
    return fail("PATH or --events is required; see `cuwarden verify --help`");
  const Judge judge(
      TRY(open_baselines(options.reference.baselines, options.reference.trusted_keys)));
  Outputs outputs;
  TRY(outputs.add_for_command(options.json ? std::optional<std::string>("-") : std::nullopt,
                              Outputs::Writing::kAtOnce));
  return options.events.empty() ? verify_files(options, judge, outputs)
                                : replay(options, judge.baselines(), outputs);
}

}  // namespace cuwarden

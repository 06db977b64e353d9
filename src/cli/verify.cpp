#include "base/tell.h"
#include "baseline/signature.h"
#include "cli/alert_options.h"
#include "output/outputs.h"
#include "output/sarif_file.h"
#include "output/sarif_report.h"
#include "pipeline/file_check.h"
#include "pipeline/recorded_events.h"
#include "pipeline/replayer.h"

namespace cuwarden {
namespace {

int status_of(Outputs& outputs, bool has_read_all) {
  if (!outputs.flush() || !has_read_all) return kExitError;
  return outputs.tally().findings() != 0 ? kExitFindings : kExitClean;
}

Result<int> verify_files(const VerifyOptions& options, const Judge& judge, Outputs& outputs,
                         SarifReport* sarif) {
  CheckedFiles checked = TRY(check_files(options.inputs, judge));
  for (FileEvent& event : checked.events) outputs.publish(std::move(event));
  for (const PathNote& unread : checked.unread)
    outputs.publish(
        Gap{.reason = unread.message, .path = unread.path, .workload = judge.workload()});
  if (sarif != nullptr) {
    for (const PathNote& skipped : checked.skipped)
      sarif->add_skipped(skipped.path, skipped.message);
    for (const PathNote& file : checked.other_vendors)
      sarif->add_other_vendor(file.path, file.message);
  }
  const Tally tally = outputs.tally();
  tell(fmt::format("{}: {}{}", judge.baselines().describe_workloads(),
                   tally.is_empty() ? std::string(nothing_found_remark(checked)) : tally.describe(),
                   skipped_remark(checked)));
  return status_of(outputs, checked.unread.empty());
}

Result<int> replay(const VerifyOptions& options, const BaselineSet& baselines, Outputs& outputs,
                   SarifReport* sarif) {
  const std::set<std::string> workloads =
      options.workload ? std::set{*options.workload} : baselines.workloads();
  RecordedEvents recorded = TRY(read_recorded_events(options.events, workloads));
  if (recorded.lacks_trusted_loads) {
    constexpr std::string_view kReason =
        "the log was written with events_level: findings, so it lacks the loads that were trusted "
        "then; record with events_level: first to replay those";
    if (recorded.count + recorded.of_others == 0) return fail("{}", kReason);
    recorded.gaps.push_back({.reason = std::string(kReason)});
  }
  if (recorded.count == 0) {
    return fail("there is no event of the workload {} to replay{}", join(workloads, " or "),
                recorded.of_others == 0 ? "" : "; choose another with --workload");
  }
  const auto alerts = TRY(open_alerts_if_readable({options.state}));
  AlertSource& store = *alerts;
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
  if (sarif != nullptr && recorded.damaged != 0)
    sarif->add_failure(counted(recorded.damaged, "line") + " of events could not be read");
  return status_of(outputs, recorded.damaged == 0);
}

// `sarif` may be null.
Result<int> check(const VerifyOptions& options, const std::shared_ptr<SarifReport>& sarif) {
  if (options.events.empty() && options.inputs.paths.empty())
    return fail("PATH or --events is required; see `cuwarden verify --help`");
  const Judge judge(
      TRY(open_baselines(options.reference.baselines, options.reference.trusted_keys)));
  Outputs outputs;
  TRY(outputs.add_for_command(options.json ? std::optional<std::string>("-") : std::nullopt,
                              Outputs::Writing::kAtOnce));
  if (sarif) outputs.add(sarif);
  return options.events.empty() ? verify_files(options, judge, outputs, sarif.get())
                                : replay(options, judge.baselines(), outputs, sarif.get());
}

std::vector<std::string> paths_read_by(const VerifyOptions& options) {
  std::vector<std::string> paths;
  for (const auto* list : {&options.reference.baselines, &options.reference.trusted_keys,
                           &options.inputs.paths, &options.events, &options.previous})
    paths.insert(paths.end(), list->begin(), list->end());
  for (const std::string& baseline : options.reference.baselines)
    paths.push_back(signature_path(baseline));
  if (options.state) paths.push_back(*options.state);
  return paths;
}

Result<int> check_with_sarif(const VerifyOptions& options, const std::string& path) {
  const SarifFile file = TRY(SarifFile::choose(path, paths_read_by(options)));
  if (file.is_standard_output() && options.json)
    return fail("--json and --sarif cannot share standard output; give --sarif a file");
  const auto sarif = std::make_shared<SarifReport>(
      CUWARDEN_VERSION, SarifLocator(".", options.reference.baselines.front()));
  if (!file.is_standard_output()) {
    // This finds an unwritable file before the scan, and is what a run that is killed leaves.
    SarifReport unfinished = *sarif;
    unfinished.add_failure("cuwarden was stopped, or is still running");
    TRY(file.write(unfinished.to_json(std::nullopt)));
  }
  Result<int> status = check(options, sarif);
  if (!status) sarif->add_failure(status.error().message);
  const Status written = file.write(sarif->to_json(status ? *status : kExitError));
  if (written) return status;
  if (!status) tell(status.error().message);
  return written.error();
}

}  // namespace

Result<int> verify(const VerifyOptions& options) {
  return options.sarif ? check_with_sarif(options, *options.sarif) : check(options, nullptr);
}

}  // namespace cuwarden

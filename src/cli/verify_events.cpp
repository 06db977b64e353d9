#include "base/text.h"
#include "cli/alert_options.h"
#include "cli/baselines.h"
#include "output/event_log.h"
#include "output/publisher.h"
#include "output/terminal.h"
#include "pipeline/replayer.h"

namespace cuwarden {
namespace {

constexpr uint64_t kMaxToldFaults = 5;

// The events of some workloads, with each that repeats another left out.
struct Recorded {
  std::vector<LoadEvent> modules;
  std::vector<Gap> gaps;
  uint64_t events = 0;
  uint64_t of_others = 0;
  uint64_t damaged = 0;
};

Result<Recorded> read_logs(EventLog& log, const std::vector<std::string>& paths,
                           const std::set<std::string>& workloads) {
  Recorded recorded;
  const auto is_wanted = [&](const std::string& workload) {
    const bool wanted = workloads.contains(workload);
    ++(wanted ? recorded.events : recorded.of_others);
    return wanted;
  };
  // All on which a verdict can depend.
  using Key =
      std::tuple<std::optional<Digest>, std::optional<Origin>, std::string, std::optional<Digest>>;
  std::set<Key> modules;
  std::map<std::pair<GapKind, std::string>, size_t> gaps;
  const auto keep_gap = [&](Gap gap) {
    // Blindness that names no workload may have hidden this one's loads.
    if (!gap.workload.empty() && !is_wanted(gap.workload)) return;
    const auto [place, is_new] =
        gaps.try_emplace({gap.kind, gap.reason + gap.path}, recorded.gaps.size());
    if (is_new) {
      recorded.gaps.push_back(std::move(gap));
    } else {
      recorded.gaps[place->second].count += gap.count;
    }
  };
  const EventLog::Visitor visitor{
      [&](LoadEvent event) {
        const ModuleFacts& module = event.module;
        // With no workload it may have been this one's, and it stays unchecked whatever the
        // baseline.
        if (event.verdict.workload.empty()) {
          return keep_gap(
              {GapKind::kUndeclared, "a module was loaded with no workload", event.process});
        }
        const std::string& detail = module.digest ? event.caller : event.verdict.reason;
        if (is_wanted(event.verdict.workload) &&
            modules.emplace(module.digest, module.origin, detail, event.verdict.generator).second) {
          recorded.modules.push_back(std::move(event));
        }
      },
      keep_gap,
      [&](const Error& fault) {
        if (++recorded.damaged <= kMaxToldFaults) tell(fault.message);
      }};
  for (const std::string& path : paths) TRY(log.read(path, visitor));
  return recorded;
}

}  // namespace

Result<int> replay(const VerifyOptions& options) {
  const Judge judge(TRY(open_baselines(options.reference)));
  std::set<std::string> workloads;
  for (const auto& baseline : judge.baselines())
    workloads.insert(options.workload.value_or(baseline->header().workload));
  EventLog log;
  Recorded recorded = TRY(read_logs(log, options.events, workloads));
  if (recorded.events == 0) {
    return fail("there is no event of the workload {} to replay{}", join(workloads, " or "),
                recorded.of_others == 0 ? "" : "; choose another with --workload");
  }
  AlertReader store = TRY(open_alerts_if_readable(options.state));
  KnownBaselines earlier = TRY(KnownBaselines::of(options.previous, store));
  const size_t unsure = Replayer(judge, store, earlier).judge_again(recorded.modules);

  const auto publisher =
      TRY(make_publisher(options.json ? std::optional<std::string>("-") : std::nullopt));
  for (LoadEvent& event : recorded.modules) publisher->publish(std::move(event));
  for (Gap& gap : recorded.gaps) publisher->publish(std::move(gap));
  if (unsure != 0) {
    tell(fmt::format("{} may yet be equivalent; --state or --previous can supply the code",
                     counted(unsure, "unknown module")));
  }
  const Tally tally = publisher->tally();
  tell(fmt::format(
      "{}: replayed {}{}; {}{}", workloads_of(judge), counted(recorded.events, "event"),
      recorded.of_others == 0 ? ""
                              : fmt::format(", but not {} of other workloads", recorded.of_others),
      tally.describe(),
      recorded.damaged == 0 ? ""
                            : "; " + counted(recorded.damaged, "line") + " could not be read"));
  if (recorded.damaged != 0 || !publisher->is_intact()) return kExitError;
  return tally.findings() != 0 ? kExitFindings : kExitClean;
}

}  // namespace cuwarden

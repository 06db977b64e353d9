#include "cli/baselines.h"
#include "cli/scanning.h"
#include "output/publisher.h"
#include "output/terminal.h"

namespace cuwarden {

Result<int> verify(const VerifyOptions& options) {
  if (!options.events.empty()) return replay(options);
  if (options.inputs.paths.empty())
    return fail("PATH or --events is required; see `cuwarden verify --help`");
  const Judge judge(TRY(open_baselines(options.reference)));
  const auto publisher =
      TRY(make_publisher(options.json ? std::optional<std::string>("-") : std::nullopt));
  const Time time = now();
  const Scanned scanned = TRY(scan_inputs(options.inputs, &judge, time));

  for (const FileWithCode& file : scanned.files) {
    for (const ModuleSighting& module : file.modules) {
      publisher->publish(
          FileEvent{{module.digest, module.format, module.size, Origin::kPath, file.path},
                    module.offset,
                    file.package.name,
                    file.package.version,
                    verdict_for(module, scanned, judge, time)});
    }
  }
  for (const PathNote& unread : scanned.unread) {
    publisher->publish(
        Gap{.reason = unread.message, .path = unread.path, .workload = judge.workload()});
  }
  const Tally tally = publisher->tally();
  tell(fmt::format("{}: {}{}", workloads_of(judge),
                   tally.is_empty() ? "no GPU code was found" : tally.describe(),
                   skipped_remark(scanned)));
  if (!scanned.unread.empty() || !publisher->is_intact()) return kExitError;
  return tally.findings() != 0 ? kExitFindings : kExitClean;
}

}  // namespace cuwarden

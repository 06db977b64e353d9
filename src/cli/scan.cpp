#include "base/tell.h"
#include "base/text.h"
#include "cli/commands.h"
#include "scan/records.h"
#include "scan/scanned_generators.h"

namespace cuwarden {

Result<int> scan(const ScanCommandOptions& options) {
  const Destination& destination = options.destination;
  TRY(check_destination(destination));
  Inputs inputs = options.inputs;
  inputs.finds_generators = !options.no_generators;
  Scanned scanned = TRY(scan_records(inputs));
  Baseline found = take_baseline(scanned, {.how = std::string(kScanned)});
  for (const PathNote& unread : scanned.unread)
    tell(fmt::format("cannot read {}: {}", unread.path, unread.message));
  if (found.modules.empty())
    return fail("no GPU code was found, so {} was not written", destination.output);

  const std::set<Approval> generators = found.header.generators = own_operator_generators(scanned);
  const bool fell_short = !scanned.unread.empty();
  if (fell_short)
    found.header.incomplete.insert(counted(scanned.unread.size(), "scanned item") +
                                   " could not be read");
  const std::string stored = TRY(store_found(destination, std::move(found), fell_short));
  if (!fell_short) tell_generators(scanned, generators, destination.output);
  tell(fmt::format("{}: scanned {} with GPU code, and put {}{}", destination.workload,
                   counted(scanned.files.size(), "file"), stored, skipped_remark(scanned)));
  return fell_short ? kExitError : kExitClean;
}

}  // namespace cuwarden

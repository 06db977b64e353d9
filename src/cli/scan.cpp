#include <filesystem>

#include "base/tell.h"
#include "base/text.h"
#include "cli/scan_review.h"
#include "scan/records.h"
#include "scan/scanned_generators.h"

namespace cuwarden {
namespace {

bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code ignored;
  return std::filesystem::equivalent(one, other, ignored);
}

Result<std::vector<SharedBaseline>> open_shared(const ScanCommandOptions& options) {
  const Destination& destination = options.destination;
  for (const std::string& path : options.without) {
    if (!destination.append && is_same_file(path, destination.output)) {
      return fail("--without {} names the baseline to replace, whose modules would be lost", path);
    }
  }
  return open_baselines(options.without, {});
}

bool trusts_generator(const BaselineSet& baselines, const Approval& generator) {
  const auto covers = [&, time = now()](const Approval& other) {
    return other.first == generator.first && other.second.holds_at(time) &&
           (other.second.kind.empty() || other.second.kind == generator.second.kind);
  };
  return !baselines.is_revoked(generator.first) &&
         std::ranges::any_of(baselines.files(), [&](const SharedBaseline& file) {
           return std::ranges::any_of(file->header().generators, covers);
         });
}

void leave_out_shared(const BaselineSet& shared, const ScanCommandOptions& options,
                      Scanned& scanned, Baseline& found) {
  const size_t generators = std::erase_if(found.header.generators, [&](const Approval& generator) {
    return trusts_generator(shared, generator);
  });
  // Nobody need be told to approve a compiler again.
  std::erase_if(scanned.generators, [&](const GeneratorFile& file) {
    const bool is_triton = file.role == GeneratorFile::Role::kTriton;
    return trusts_generator(
        shared, {file.digest, {.kind = std::string(is_triton ? kTritonGenerator : "")}});
  });
  const bool is_empty = found.modules.empty() && found.header.generators.empty();
  tell(fmt::format("left out {} and {}, as trusted by {}{}",
                   counted(scanned.left_out.size(), "module"), counted(generators, "generator"),
                   join(options.without, " or "),
                   is_empty ? "; nothing is left, so the baseline only names the workload" : ""));
}

}  // namespace

Result<int> scan(const ScanCommandOptions& options) {
  const Destination& destination = options.destination;
  TRY(check_destination(destination));
  const BaselineSet shared(TRY(open_shared(options)));
  const ScanReviewer reviewer = TRY(ScanReviewer::open(options));
  Inputs inputs = options.inputs;
  inputs.finds_generators = !options.no_generators;
  inputs.finds_traits = inputs.checks_package_records = true;
  Scanned scanned = TRY(scan_records(inputs, shared));
  Baseline found = take_baseline(scanned, {.how = std::string(kScanned)});
  for (const PathNote& unread : scanned.unread)
    tell(fmt::format("cannot read {}: {}", unread.path, unread.message));
  for (const PathNote& file : scanned.unopened)
    tell(fmt::format("did not open {}: {}", file.path, file.message));
  if (found.modules.empty() && options.without.empty())
    return fail("{}, so {} was not written", nothing_found_remark(scanned), destination.output);

  found.header.generators = own_operator_generators(scanned);
  const Review review = reviewer.review(scanned, found);
  if (options.previous && !is_same_file(*options.previous, destination.output))
    inherit_from_replaced(*options.previous, found);
  if (!options.without.empty()) leave_out_shared(shared, options, scanned, found);
  const std::set<Approval> generators = found.header.generators;
  const bool fell_short = !scanned.unread.empty();
  if (fell_short)
    found.header.incomplete.insert(counted(scanned.unread.size(), "scanned item") +
                                   " could not be read");
  const bool lacks_approval = !fell_short && !review.unapproved().empty();
  const bool is_refused = lacks_approval && options.require_approval;
  const std::string stored =
      TRY(is_refused ? store_unapproved(destination, std::move(found))
                     : store_found(destination, std::move(found), fell_short));
  if (lacks_approval) {
    tell(fmt::format("if the review finds that all of it belongs, approve it{}: {}",
                     is_refused ? ", and scan again" : "", reviewer.approval_command(review)));
  }
  if (!fell_short && !is_refused) tell_generators(scanned, generators, destination.output);
  tell(fmt::format("{}: scanned {} with GPU code, and put {}{}", destination.workload,
                   counted(scanned.files.size(), "file"), stored, skipped_remark(scanned)));
  if (fell_short) return kExitError;
  return is_refused ? kExitFindings : kExitClean;
}

}  // namespace cuwarden

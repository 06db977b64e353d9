#include "cli/scan_review.h"

#include "base/tell.h"
#include "base/text.h"
#include "output/diff_output.h"

namespace cuwarden {
namespace {

// The kernel detail is far larger than the rest, and a review does not need it.
Result<Baseline> read_without_detail(const std::string& path) {
  const BaselineFile file = TRY(BaselineFile::open(path));
  Baseline baseline{file.header(), {}, file.revocations()};
  file.for_each_module([&](const Digest& digest, const ModuleRecord& record) {
    baseline.modules.emplace_hint(baseline.modules.end(), digest, record);
  });
  return baseline;
}

}  // namespace

Result<ScanReviewer> ScanReviewer::open(const ScanCommandOptions& options) {
  const Destination& destination = options.destination;
  ScanReviewer reviewer(options);
  // If it cannot be read, all counts as new, and replacing it gives a warning.
  if (auto replaced = read_without_detail(destination.output)) {
    if (!options.approvals) reviewer.approvals_ = *replaced;
    // A scan that required no approval may have written it, so it sets no precedent for one that
    // does.
    if (!options.require_approval) reviewer.earlier_ = std::move(*replaced);
  }
  if (options.previous) reviewer.earlier_ = TRY(read_without_detail(*options.previous));
  // The first approval makes the file.
  if (options.approvals && !is_missing(*options.approvals)) {
    reviewer.approvals_ = TRY(read_without_detail(*options.approvals));
    TRY(check_belongs_to(destination.workload, *options.approvals, reviewer.approvals_.header));
  }
  return reviewer;
}

Review ScanReviewer::review(const ScanResult& scanned, Baseline& found) const {
  const size_t searched = found.modules.size();
  copy_approvals_of_concerns(earlier_, found);
  copy_approvals_of_concerns(approvals_, found);
  Review review = review_changes(earlier_, found, now());
  for (const ReviewPoint& point : describe_review(review)) {
    tell(point.headline);
    for (const std::string& detail : point.details) tell("  " + detail);
  }
  const size_t unapproved = review.unapproved().size();
  tell(fmt::format(
      "searched {} for mining traits, and compared {} of {} with a package's record: {}",
      counted(searched, "module"), scanned.compared, counted(scanned.files.size(), "file"),
      review.concerns.empty() ? "nothing new to review"
      : unapproved == 0       ? "all that is new was approved"
                              : fmt::format("{} to review", unapproved)));
  return review;
}

std::string ScanReviewer::approval_command(const Review& review) const {
  const Destination& destination = options_->destination;
  const std::string file = options_->approvals.value_or(destination.output);
  std::string command = "cuwarden baseline approve " + shell_word(file);
  for (const Digest& digest : review.unapproved()) command += " " + digest_text(digest);
  if (is_missing(file)) command += " --workload " + destination.workload;
  return command + " --reason WHY";
}

}  // namespace cuwarden

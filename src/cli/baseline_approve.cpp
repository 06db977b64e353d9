#include "base/tell.h"
#include "base/text.h"
#include "baseline/editing.h"
#include "cli/targets.h"

namespace cuwarden {
namespace {

// Gives how many there were. A module that has no other source leaves the baseline.
size_t remove_approvals(Baseline& baseline, const Baseline& targets) {
  size_t removed = 0;
  size_t still_trusted = 0;
  for (const auto& [digest, record] : targets.modules) {
    const auto found = baseline.modules.find(digest);
    if (found == baseline.modules.end()) continue;
    removed += std::erase_if(found->second.sources,
                             [](const Source& source) { return source.how == kApproved; });
    if (found->second.sources.empty()) {
      baseline.modules.erase(found);
    } else {
      ++still_trusted;
    }
  }
  if (still_trusted != 0) {
    tell(fmt::format(
        "warning: whatever the approval says, the baseline trusts {} from a scan or a learned run",
        counted(still_trusted, "module")));
  }
  return removed;
}

Result<int> withdraw(const ReviewOptions& options) {
  size_t count = 0;
  TRY(update_baseline(options.destination(), [&](Baseline& baseline, const BaselineSet&) -> Status {
    count = remove_approvals(baseline, TRY(resolve_targets(options, baseline, {})));
    if (count == 0)
      return fail(
          "the baseline has no such approval of a module; for a generator, add --generator");
    return Ok{};
  }));
  tell(fmt::format("withdrew {} from {}", counted(count, "approval"), options.baseline));
  return kExitClean;
}

}  // namespace

Result<int> approve_modules(const ReviewOptions& options) {
  if (options.generator) return approve_generators(options);
  if (options.undo) return withdraw(options);
  const Source approval = TRY(review_of(options));
  size_t count = 0;
  size_t by_digest = 0;
  TRY(update_baseline(options.destination(),
                      [&](Baseline& baseline, const BaselineSet& before) -> Status {
                        Baseline approved = TRY(resolve_targets(options, baseline, approval));
                        for (const auto& [digest, record] : approved.modules) {
                          TRY(check_not_revoked(digest, record, before));
                          ++count;
                          if (record.is_digest_only() && !baseline.header.has_altered_file(digest))
                            ++by_digest;
                        }
                        // The new one takes the place of earlier ones, so that it can also shorten
                        // them.
                        remove_approvals(baseline, approved);
                        baseline.absorb(std::move(approved));
                        return Ok{};
                      }));
  if (by_digest != 0)
    tell("an approval by digest covers those exact bytes; give the file to cover rebuilds too");
  if (approval.until && *approval.until < now()) tell("warning: the approval has run out already");
  tell(fmt::format("approved {} in {}{}", counted(count, "module"), options.baseline,
                   approval.until ? ", until " + time_text(*approval.until) : ""));
  return kExitClean;
}

}  // namespace cuwarden

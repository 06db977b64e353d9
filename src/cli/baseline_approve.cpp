#include "base/text.h"
#include "cli/decision.h"
#include "cli/store.h"
#include "sinks/terminal.h"

namespace cuwarden {
namespace {

// The revocation would win, so the approval would only mislead.
Status check_not_revoked(const Digest& digest, const ModuleRecord& record,
                         const Baseline& baseline) {
  for (const Revocation& revocation : baseline.revocations) {
    if (!revocation.covers(digest, record)) continue;
    return fail(
        "{} was revoked by {}: {}; withdraw that first with `cuwarden baseline revoke --undo "
        "BASELINE {}`",
        digest_text(digest), revocation.by, revocation.reason, digest_text(revocation.module));
  }
  return Ok{};
}

}  // namespace

Result<int> approve_modules(const DecisionOptions& options) {
  const Source approval = TRY(decision_of(options));
  size_t count = 0;
  size_t by_digest = 0;
  TRY(update_baseline(options.baseline, options.labels, [&](Baseline& baseline) -> Status {
    Baseline approved = TRY(resolve_targets(options.targets, baseline, approval));
    for (const auto& [digest, record] : approved.modules) {
      TRY(check_not_revoked(digest, record, baseline));
      ++count;
      if (record.is_digest_only()) ++by_digest;
    }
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

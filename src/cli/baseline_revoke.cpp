#include "base/text.h"
#include "cli/decision.h"
#include "cli/store.h"
#include "output/terminal.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxNamedSharers = 5;

void warn_of_sharers(const Baseline& baseline, const Baseline& targets,
                     const Revocation& together) {
  std::vector<std::string> sharers;
  for (const auto& [digest, record] : baseline.modules) {
    if (targets.modules.contains(digest) || !together.covers(digest, record)) continue;
    const std::string& path = record.sources.rbegin()->path;
    sharers.push_back(digest_text(digest) + (path.empty() ? "" : " in " + path));
  }
  if (sharers.empty()) return;
  tell(fmt::format("warning: this also revokes {} with which the code is shared:",
                   counted(sharers.size(), "other module")));
  for (size_t i = 0; i < std::min(sharers.size(), kMaxNamedSharers); ++i) tell("  " + sharers[i]);
}

Result<size_t> add_revocations(Baseline& baseline, const Baseline& targets,
                               const Source& decision) {
  Revocation together;
  size_t count = 0;
  for (const auto& [digest, record] : targets.modules) {
    Revocation revocation{digest, record.code_digests(), decision.by, decision.reason,
                          record.code2_digests()};
    const std::set<Approval>& generators = baseline.header.generators;
    const auto generator = generators.lower_bound({digest, {}});
    if (generator != generators.end() && generator->first == digest) {
      tell(fmt::format("that is the generator {}, which now vouches for nothing",
                       generator->second.path));
    } else if (record.is_digest_only()) {
      tell(fmt::format(
          "warning: no module in the baseline has the digest {}, so only a module of exactly those "
          "bytes is revoked; give the file to cover its images and rebuilds too",
          digest_text(digest)));
    } else if (revocation.code.empty()) {
      continue;
    }
    together.code.insert(revocation.code.begin(), revocation.code.end());
    together.code2.insert(revocation.code2.begin(), revocation.code2.end());
    baseline.add(std::move(revocation));
    ++count;
  }
  if (count == 0) return fail("there is nothing to revoke: none of the images holds code");
  warn_of_sharers(baseline, targets, together);
  return count;
}

Result<size_t> remove_revocations(Baseline& baseline, const Baseline& targets) {
  const size_t count = std::erase_if(baseline.revocations, [&](const Revocation& revocation) {
    return targets.modules.contains(revocation.module);
  });
  if (count == 0)
    return fail("the baseline has no such revocation; `cuwarden baseline show` lists them");
  return count;
}

}  // namespace

Result<int> revoke_modules(const DecisionOptions& options) {
  const Source decision = options.undo ? Source() : TRY(decision_of(options));
  size_t count = 0;
  TRY(update_baseline(options.baseline, options.labels, [&](Baseline& baseline) -> Status {
    const Baseline targets = TRY(resolve_targets(options, baseline, decision));
    count = TRY(options.undo ? remove_revocations(baseline, targets)
                             : add_revocations(baseline, targets, decision));
    return Ok{};
  }));
  tell(options.undo
           ? fmt::format("withdrew {} from {}", counted(count, "revocation"), options.baseline)
           : fmt::format("revoked {} in {}", counted(count, "module"), options.baseline));
  return kExitClean;
}

}  // namespace cuwarden

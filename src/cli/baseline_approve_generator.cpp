#include "base/tell.h"
#include "cli/targets.h"
#include "scan/generator_targets.h"

namespace cuwarden {
namespace {

bool remove_generator(Baseline& baseline, const Digest& digest, std::string_view how) {
  return std::erase_if(baseline.header.generators, [&](const Approval& approval) {
           return approval.first == digest && approval.second.how == how;
         }) != 0;
}

Result<int> withdraw(const ReviewOptions& options) {
  TRY(update_baseline(options.destination(), [&](Baseline& baseline, const BaselineSet&) -> Status {
    for (const std::string& target : options.targets) {
      const Digest digest = TRY(target.starts_with("sha256:") ? resolve_digest(target, baseline)
                                                              : digest_of_generator(target));
      // Taking back a person's wider approval leaves what the scan recorded.
      if (remove_generator(baseline, digest, kApproved)) continue;
      if (remove_generator(baseline, digest, kScanned)) continue;
      return fail("{} is no generator of the baseline; `cuwarden baseline show` lists them",
                  target);
    }
    return Ok{};
  }));
  tell(fmt::format("withdrew {} from {}", counted(options.targets.size(), "generator"),
                   options.baseline));
  return kExitClean;
}

}  // namespace

Result<int> approve_generators(const ReviewOptions& options) {
  if (options.undo) return withdraw(options);
  const Source review = TRY(review_of(options));
  const std::map<Digest, Source> generators = TRY(approvals_of_generators(options.targets, review));
  TRY(update_baseline(
      options.destination(), [&](Baseline& baseline, const BaselineSet& before) -> Status {
        for (const auto& generator : generators) {
          TRY(check_not_revoked(generator.first, {}, before));
          // The new approval takes the place of earlier ones, so that it can also
          // shorten them.
          std::erase_if(baseline.header.generators, [&](const Approval& earlier) {
            return earlier.first == generator.first && earlier.second.kind == generator.second.kind;
          });
          baseline.header.generators.insert(generator);
        }
        return Ok{};
      }));
  if (review.until && *review.until < now()) tell("warning: the approval has run out already");
  std::set<std::string_view> scopes;
  for (const auto& [digest, source] : generators) {
    scopes.insert(source.kind.empty() ? "all that a generator loads from memory"
                                      : "all that bears the marks of that Triton");
  }
  tell(fmt::format("approved {} in {}{}; that covers {}, unless it has mining traits",
                   counted(generators.size(), "generator"), options.baseline,
                   review.until ? ", until " + time_text(*review.until) : "",
                   join(scopes, ", and ")));
  return kExitClean;
}

}  // namespace cuwarden

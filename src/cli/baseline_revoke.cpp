#include "base/tell.h"
#include "base/text.h"
#include "baseline/editing.h"
#include "cli/alert_target.h"
#include "cli/targets.h"
#include "model/fingerprint.h"
#include "scan/tree.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxNamedSharers = 5;

// As an edition of the same release, it would replace another of the workload's baselines.
std::string release_for_deny_list(const std::string& path, const Baseline& targets) {
  const Digest first = targets.modules.empty() ? Digest{} : targets.modules.begin()->first;
  return std::string(kDenyListRelease) + key_of({file_name_of(path), bytes_of(first)}).substr(0, 8);
}

// A deny list has no modules to compare with, and only an alert comes with its node's baselines.
void warn_of_unseen_sharers(const ReviewOptions& options, const Baseline& targets) {
  const auto has_several = [](const auto& module) {
    return module.second.code_digests().size() > 1;
  };
  if (std::ranges::all_of(options.targets, is_alert_target) ||
      std::ranges::none_of(targets.modules, has_several))
    return;
  tell(
      "note: this also revokes any module that has one of the same images, such as the original of "
      "a tampered module; to spare that, revoke the alert instead");
}

Status warn_of_sharers(const Baseline& baseline, const Baseline& targets,
                       const BaselineSet& before) {
  std::vector<SharedBaseline> files = before.files();
  files.push_back(TRY(as_file({baseline.header, {}, baseline.revocations})));
  const BaselineSet after(std::move(files));
  std::vector<std::string> sharers;
  for (const auto& [digest, record] : baseline.modules) {
    const auto is_revoked_in = [&, &module = digest](const BaselineSet& set) {
      return set.look_up(module, nullptr, now()).kind == Listing::Kind::kRevoked;
    };
    if (targets.modules.contains(digest) || !is_revoked_in(after) || is_revoked_in(before))
      continue;
    const std::string& path = record.sources.rbegin()->path;
    sharers.push_back(digest_text(digest) + (path.empty() ? "" : " in " + path));
  }
  if (sharers.empty()) return Ok{};
  tell(fmt::format("warning: this also revokes {} with which the code is shared:",
                   counted(sharers.size(), "other module")));
  for (size_t i = 0; i < std::min(sharers.size(), kMaxNamedSharers); ++i) tell("  " + sharers[i]);
  return Ok{};
}

Result<size_t> add_revocations(Baseline& baseline, const Baseline& targets, const Source& review) {
  size_t count = 0;
  for (const auto& [digest, record] : targets.modules) {
    Revocation revocation{digest, record.code_digests(), review.by, review.reason,
                          record.code2_digests()};
    const std::set<Approval>& generators = baseline.header.generators;
    const auto generator = generators.lower_bound({digest, {}});
    if (generator != generators.end() && generator->first == digest) {
      tell(fmt::format("that is the generator {}, which now vouches for nothing",
                       generator->second.path));
    } else if (record.is_digest_only()) {
      tell(fmt::format(
          "warning: no module in the baseline has the digest {}, so only a module of exactly those "
          "bytes is revoked, and an image's digest matches nothing; give the file to cover its "
          "images and rebuilds too",
          digest_text(digest)));
    } else if (revocation.code.empty()) {
      continue;
    }
    baseline.add(std::move(revocation));
    ++count;
  }
  if (count == 0) return fail("there is nothing to revoke: none of the images holds code");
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

Result<int> revoke_modules(const ReviewOptions& options) {
  const Source review = options.undo ? Source() : TRY(review_of(options));
  size_t count = 0;
  TRY(update_baseline(
      options.destination(), [&](Baseline& baseline, const BaselineSet& before) -> Status {
        const Baseline targets = TRY(resolve_targets(options, baseline, review));
        if (is_missing(options.baseline)) {
          baseline.header.release = release_for_deny_list(options.baseline, targets);
          baseline.header.serial = 1;
        }
        count = TRY(options.undo ? remove_revocations(baseline, targets)
                                 : add_revocations(baseline, targets, review));
        if (options.undo) return Ok{};
        if (!baseline.header.serial && !options.labels.serial) {
          tell(
              "warning: the baseline has no serial, so publishing an earlier copy "
              "would undo this; give it one with --serial");
        }
        if (baseline.modules.empty()) warn_of_unseen_sharers(options, targets);
        return warn_of_sharers(baseline, targets, before);
      }));
  tell(options.undo
           ? fmt::format("withdrew {} from {}", counted(count, "revocation"), options.baseline)
           : fmt::format("revoked {} in {}", counted(count, "module"), options.baseline));
  return kExitClean;
}

}  // namespace cuwarden

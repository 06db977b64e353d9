#include "base/mapped_file.h"
#include "base/text.h"
#include "baseline/generator_check.h"
#include "cli/decision.h"
#include "cli/store.h"
#include "sinks/terminal.h"

namespace cuwarden {
namespace {

Result<Digest> examine(const std::string& path) {
  if (path.starts_with("sha256:") || path.starts_with("alert:"))
    return fail("a generator must be looked into, so give its file instead of {}", path);
  const MappedFile file = TRY(MappedFile::open(path));
  TRY(check_generator(path, file.bytes()).about(path));
  if (!names_load_call(file.bytes())) {
    tell(
        fmt::format("warning: {} names none of the driver's load calls, so it may not be the "
                    "file that a finding shows as its caller",
                    path));
  }
  const Digest digest = sha256(file.bytes());
  TRY(file.check_unchanged().about(path));
  return digest;
}

size_t remove_generator(Baseline& baseline, const Digest& digest) {
  return std::erase_if(baseline.header.generators,
                       [&](const Approval& approval) { return approval.first == digest; });
}

Result<Digest> digest_of_target(const std::string& target, const Baseline& baseline) {
  if (target.starts_with("sha256:")) return resolve_digest(target, baseline);
  const MappedFile file = TRY(MappedFile::open(target));
  return sha256(file.bytes());
}

Result<int> withdraw(const DecisionOptions& options) {
  TRY(update_baseline(options.baseline, options.labels, [&](Baseline& baseline) -> Status {
    for (const std::string& target : options.targets) {
      if (remove_generator(baseline, TRY(digest_of_target(target, baseline))) != 0) continue;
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

Result<int> approve_generators(const DecisionOptions& options) {
  if (options.undo) return withdraw(options);
  Source approval = TRY(decision_of(options));
  std::map<Digest, Source> generators;
  for (const std::string& path : options.targets) {
    approval.path = valid_utf8(path);
    generators.emplace(TRY(examine(path)), approval);
  }
  TRY(update_baseline(options.baseline, options.labels, [&](Baseline& baseline) -> Status {
    for (const auto& [digest, source] : generators) {
      TRY(check_not_revoked(digest, {}, baseline));
      // The new approval takes the place of earlier ones, so that it can also shorten them.
      remove_generator(baseline, digest);
      baseline.header.generators.emplace(digest, source);
    }
    return Ok{};
  }));
  if (approval.until && *approval.until < now()) tell("warning: the approval has run out already");
  tell(
      fmt::format("approved {} in {}{}; all that a generator loads from memory is now trusted, "
                  "unless it has mining traits",
                  counted(generators.size(), "generator"), options.baseline,
                  approval.until ? ", until " + time_text(*approval.until) : ""));
  return kExitClean;
}

}  // namespace cuwarden

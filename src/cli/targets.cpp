#include "cli/targets.h"

#include <unistd.h>

#include "base/tell.h"
#include "base/text.h"
#include "baseline/editing.h"
#include "cli/alert_target.h"
#include "scan/records.h"

namespace cuwarden {
namespace {

constexpr size_t kShortestPrefix = 8;

}  // namespace

Result<Digest> resolve_digest(const std::string& text, const Baseline& baseline) {
  if (const auto whole = parse_digest(text)) return *whole;
  std::set<Digest> matches;
  const auto consider = [&](const Digest& digest) {
    if (digest_text(digest).starts_with(text)) matches.insert(digest);
  };
  for (const auto& [digest, record] : baseline.modules) consider(digest);
  for (const Revocation& revocation : baseline.revocations) consider(revocation.module);
  for (const auto& [digest, source] : baseline.header.generators) consider(digest);
  if (matches.size() == 1 && text.size() > kSha256Scheme.size() + kShortestPrefix)
    return *matches.begin();
  return fail("{} is not a whole digest, nor {} or more digits of exactly one in the baseline",
              text, kShortestPrefix);
}

Result<std::string> who_decides(std::string by) {
  for (const char* variable : {"SUDO_USER", "USER", "LOGNAME"}) {
    const char* name = getenv(variable);
    if (by.empty() && name != nullptr) by = name;
  }
  if (by.empty()) by = fmt::format("uid {}", getuid());
  return valid_utf8(by);
}

Result<Source> review_of(const ReviewOptions& options) {
  if (options.reason.empty()) return fail("say why with --reason");
  Source source{.how = std::string(kApproved), .reason = valid_utf8(options.reason)};
  source.by = TRY(who_decides(options.by));
  if (options.until) source.until = TRY(parse_time_option("--until", *options.until));
  return source;
}

Result<Baseline> resolve_targets(const ReviewOptions& options, const Baseline& baseline,
                                 const Source& source) {
  Baseline resolved;
  for (const std::string& target : options.targets) {
    if (target.starts_with(kAlertTarget)) {
      resolved.absorb(TRY(modules_of_alert(target, options, baseline, source)));
      continue;
    }
    if (target.starts_with("sha256:")) {
      const Digest digest = TRY(resolve_digest(target, baseline));
      const auto known = baseline.modules.find(digest);
      ModuleRecord record = known != baseline.modules.end() ? known->second : ModuleRecord();
      record.sources = {source};
      resolved.add(digest, std::move(record));
      continue;
    }
    Scanned scanned = TRY(scan_records({.paths = {target}, .finds_generators = true}));
    for (const GeneratorFile& file : scanned.generators) {
      if (file.role == GeneratorFile::Role::kAssembler) continue;
      tell(fmt::format(
          "note: this concerns the modules in {}, not the code that {} generates; for that "
          "use `approve --generator`, or revoke {}",
          target, file.path, digest_text(file.digest)));
    }
    Baseline found = take_baseline(scanned, source);
    if (!scanned.unread.empty())
      return fail("cannot read {}: {}", scanned.unread.front().path,
                  scanned.unread.front().message);
    if (found.modules.empty()) return fail("{}: it holds no GPU code", target);
    resolved.absorb(std::move(found));
  }
  return resolved;
}

}  // namespace cuwarden

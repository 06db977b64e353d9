#include "cli/targets.h"

#include <unistd.h>

#include "base/tell.h"
#include "base/text.h"
#include "baseline/editing.h"
#include "cli/alert_target.h"
#include "gpucode/demangle.h"
#include "scan/records.h"

namespace cuwarden {
namespace {

constexpr size_t kShortestPrefix = 8;
constexpr size_t kMaxToldName = 100;

bool is_digest(const std::string& target) {
  return target.starts_with("sha256:");
}

Result<Baseline> modules_of_file(const std::string& path, const Source& source, bool finds_traits) {
  Scanned scanned =
      TRY(scan_records({.paths = {path}, .finds_generators = true, .finds_traits = finds_traits}));
  for (const GeneratorFile& file : scanned.generators) {
    if (file.role == GeneratorFile::Role::kAssembler) continue;
    tell(fmt::format(
        "note: this concerns the modules in {}, not the code that {} generates; for that "
        "use `approve --generator`, or revoke {}",
        path, file.path, digest_text(file.digest)));
  }
  Baseline found = take_baseline(scanned, source);
  scanned.count_unopened_as_unread();
  if (!scanned.unread.empty())
    return fail("cannot read {}: {}", scanned.unread.front().path, scanned.unread.front().message);
  if (found.modules.empty()) return fail("{}: it holds no GPU code", path);
  return found;
}

// The command as it was typed, with more targets.
std::string approval_command(const ReviewOptions& options, const std::vector<std::string>& more) {
  std::string command = "cuwarden baseline approve " + shell_word(options.baseline);
  for (const std::string& target : options.targets) command += " " + shell_word(target);
  command += " " + join(more, " ");
  const auto add = [&](std::string_view flag, const std::optional<std::string>& value) {
    if (value && !value->empty()) command += fmt::format(" {} {}", flag, shell_word(*value));
  };
  add("--reason", options.reason);
  add("--by", options.by);
  add("--until", options.until);
  add("--workload", options.workload);
  add("--state", options.state);
  // It may hold a password.
  if (!options.database.empty()) add("--database", "URL");
  add("--release", options.labels.release);
  add("--serial", options.labels.serial);
  add("--expires", options.labels.expires);
  return command;
}

// Whoever approves a file may not know all that it holds.
Status check_traits_are_named(const Baseline& of_files, const Baseline& named,
                              const ReviewOptions& options) {
  std::vector<std::string> unnamed;
  const ModuleRecord* example = nullptr;
  for (const auto& [digest, record] : of_files.modules) {
    if (record.traits.empty() || named.modules.contains(digest)) continue;
    unnamed.push_back(digest_text(digest));
    if (example == nullptr) example = &record;
  }
  if (example == nullptr) return Ok{};
  const MiningTrait& trait = example->traits.front();
  return fail(
      "mining traits were found in {}, such as {}, in {} of {}; review that with `cuwarden "
      "inspect`, "
      "and then name each by its digest: {}",
      counted(unnamed.size(), "module"), trait.sign, shorten(demangle(trait.kernel), kMaxToldName),
      example->sources.begin()->path, approval_command(options, unnamed));
}

}  // namespace

Result<Digest> resolve_digest(const std::string& text, const Baseline& baseline,
                              const Baseline& also) {
  if (const auto whole = parse_digest(text)) return *whole;
  std::set<Digest> matches;
  const auto consider = [&](const Digest& digest) {
    if (digest_text(digest).starts_with(text)) matches.insert(digest);
  };
  for (const auto& [digest, record] : baseline.modules) consider(digest);
  for (const auto& [digest, record] : also.modules) consider(digest);
  for (const auto& [digest, source] : baseline.header.altered_files) consider(digest);
  for (const Revocation& revocation : baseline.revocations) consider(revocation.module);
  for (const auto& [digest, source] : baseline.header.generators) consider(digest);
  if (matches.size() == 1 && text.size() > kSha256Scheme.size() + kShortestPrefix)
    return *matches.begin();
  return fail(
      "{} is not a whole digest, nor {} or more digits of exactly one in the baseline; "
      "an alert's module is named as alert:NUMBER:DIGITS",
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
  const bool approves = options.is_approval && !options.undo;
  Baseline of_files;
  Baseline named;
  for (const std::string& target : options.targets) {
    if (is_alert_target(target)) {
      named.absorb(TRY(modules_of_alert(target, options, baseline, source)));
    } else if (!is_digest(target)) {
      of_files.absorb(TRY(modules_of_file(target, source, approves)));
    }
  }
  for (const std::string& target : options.targets) {
    if (!is_digest(target)) continue;
    const Digest digest = TRY(resolve_digest(target, baseline, of_files));
    const auto known = baseline.modules.find(digest);
    ModuleRecord record = known != baseline.modules.end() ? known->second : ModuleRecord();
    // A file that has the module gives the same decision, with its path.
    record.sources = of_files.modules.contains(digest) ? std::set<Source>() : std::set{source};
    named.add(digest, std::move(record));
  }
  if (approves) TRY(check_traits_are_named(of_files, named, options));
  named.absorb(std::move(of_files));
  return named;
}

}  // namespace cuwarden

#include "output/sarif_report.h"

#include <algorithm>

#include "base/json_writer.h"
#include "base/text.h"
#include "model/fingerprint.h"
#include "output/sarif_message.h"

namespace cuwarden {
namespace {

constexpr std::string_view kSchema =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

// GitHub and GitLab each keep 5,000 results, and refuse a file of over 10 MB.
constexpr size_t kMaxResults = 5000;
constexpr size_t kMaxResultBytes = 9'500'000;
constexpr size_t kBytesAroundMessage = 400;
constexpr size_t kMaxNotificationsOfLevel = 20;
constexpr uint64_t kMaxMadeUpLine = 1'000'000;

// For an array of one object.
constexpr std::array<int, 1> kOnce{};

SarifRule rule_of(const Verdict& verdict) {
  if (!verdict.traits.empty()) return SarifRule::kMiningTraits;
  if (verdict.kind == VerdictKind::kRevoked) return SarifRule::kRevoked;
  if (verdict.kind == VerdictKind::kModified) return SarifRule::kModified;
  return verdict.kind == VerdictKind::kUnreadable ? SarifRule::kUnreadable : SarifRule::kUnknown;
}

std::string subject_of(const ModuleFacts& module, const Verdict& verdict) {
  return module.digest ? digest_text(*module.digest) : without_numbers(verdict.reason);
}

void write_text(JsonLine& json, std::string_view name, std::string_view text) {
  json.object(name, [&] { json.field("text", text); });
}

void write_rule(JsonLine& json, const SarifRuleText& rule) {
  json.field("id", rule.id);
  write_text(json, "shortDescription", rule.title);
  write_text(json, "fullDescription", rule.description);
  write_text(json, "help", rule.help);
  json.object("defaultConfiguration", [&] { json.field("level", rule.level); });
  if (rule.security_severity.empty()) return;
  json.object("properties", [&] {
    json.values("tags", std::array{"security"}).field("security-severity", rule.security_severity);
  });
}

void write_location(JsonLine& json, std::string_view uri, uint64_t line) {
  json.object("physicalLocation", [&] {
    json.object("artifactLocation", [&] { json.field("uri", uri); });
    json.object("region", [&] {
      json.field("startLine", line).field("startColumn", uint64_t{1});
      json.field("endLine", line).field("endColumn", uint64_t{1});
    });
  });
}

}  // namespace

Status SarifReport::write(const Event& event) {
  if (const auto* file = std::get_if<FileEvent>(&event.body)) {
    if (!is_finding(file->verdict.kind)) return Ok{};
    add(rule_of(file->verdict), locator_.locate(file->module.path),
        subject_of(file->module, file->verdict), sarif_message(*file), file->offset == 0);
  } else if (const auto* load = std::get_if<LoadEvent>(&event.body)) {
    if (!is_finding(load->verdict.kind)) return Ok{};
    // The path of a recorded load is one of another machine.
    add(rule_of(load->verdict), locator_.locate(""), subject_of(load->module, load->verdict),
        sarif_message(*load));
  } else if (const auto* gap = std::get_if<Gap>(&event.body)) {
    add_unchecked(SarifRule::kUncovered, gap->path, gap->reason);
  }
  return Ok{};
}

void SarifReport::add_other_vendor(std::string_view path, std::string_view message) {
  add(SarifRule::kOtherVendor, locator_.locate(path), "",
      sarif_message(text_of(SarifRule::kOtherVendor).title, path, message), true);
}

void SarifReport::add_skipped(std::string_view path, std::string_view reason) {
  notify("note", sarif_message("Skipped", path, reason));
}

void SarifReport::add_failure(std::string_view reason) {
  add_unchecked(SarifRule::kFailed, "", reason);
}

// GitHub may show only the notifications of an unsuccessful run, and GitLab shows only results.
void SarifReport::add_unchecked(SarifRule rule, std::string_view path, std::string_view reason) {
  has_checked_all_ = false;
  std::string message = sarif_message(text_of(rule).title, path, reason);
  notify("error", message);
  add(rule, locator_.locate(path), without_numbers(reason), std::move(message), true);
}

void SarifReport::notify(std::string_view level, std::string message) {
  const size_t count = std::ranges::count(notifications_, level, &Notification::level);
  if (count < kMaxNotificationsOfLevel) notifications_.push_back({level, std::move(message)});
}

void SarifReport::add(SarifRule rule, const SarifLocation& location, std::string_view subject,
                      std::string message, bool is_at_start) {
  const std::string key = key_of({text_of(rule).id, location.uri, location.inner_path, subject});
  std::string fingerprint = fmt::format("{}:{}", key, ++occurrences_[key]);
  // GitLab knows a result only by its rule, file and line. At one line, a library's modules would
  // be merged, and dismissing one would hide the next. So each gets a line from its fingerprint.
  uint64_t line = 1;
  if (!location.is_file_itself || !is_at_start)
    line += abbreviate(sha256(fingerprint)) % kMaxMadeUpLine;
  while (!used_lines_.emplace(rule, location.uri, line).second) ++line;
  entries_.push_back({rule, std::move(message), location.uri, std::move(fingerprint), line});
}

std::vector<SarifReport::Entry> SarifReport::entries_that_fit() const {
  std::vector<Entry> entries = entries_;
  std::ranges::stable_sort(entries, {}, &Entry::rule);
  size_t kept = 0;
  for (size_t bytes = 0; kept < std::min(entries.size(), kMaxResults); ++kept) {
    // JSON's escapes at most double a message.
    bytes += 2 * entries[kept].message.size() + entries[kept].uri.size() + kBytesAroundMessage;
    if (bytes > kMaxResultBytes) break;
  }
  if (kept == entries.size()) return entries;

  --kept;  // Makes room for the result that says so.
  const std::string reason = fmt::format("{} of {} are left out", entries.size() - kept,
                                         counted(entries.size(), "result"));
  const SarifRuleText& omitted = text_of(SarifRule::kOmitted);
  entries.resize(kept);
  entries.insert(entries.begin(), {SarifRule::kOmitted, sarif_message(omitted.title, "", reason),
                                   locator_.locate("").uri, key_of({omitted.id}) + ":1"});
  return entries;
}

std::string SarifReport::to_json(std::optional<int> exit_status) const {
  JsonLine json;
  const auto write_driver = [&] {
    json.field("name", "cuwarden").field("version", tool_version_);
    json.objects("rules", kSarifRules, [&](const SarifRuleText& rule) { write_rule(json, rule); });
  };
  const auto write_invocation = [&](int) {
    json.flag("executionSuccessful", has_checked_all_ && exit_status && *exit_status <= 1);
    if (exit_status) json.field("exitCode", static_cast<uint64_t>(*exit_status));
    json.objects("toolExecutionNotifications", notifications_, [&](const Notification& entry) {
      write_text(json.field("level", entry.level), "message", entry.message);
    });
  };
  const auto write_result = [&](const Entry& entry) {
    const SarifRuleText& rule = text_of(entry.rule);
    json.field("ruleId", rule.id).field("ruleIndex", static_cast<uint64_t>(entry.rule));
    write_text(json.field("level", rule.level), "message", entry.message);
    json.objects("locations", kOnce, [&](int) { write_location(json, entry.uri, entry.line); });
    // GitHub reads no other name.
    json.object("partialFingerprints",
                [&] { json.field("primaryLocationLineHash", entry.fingerprint); });
  };
  json.field("$schema", kSchema).field("version", "2.1.0");
  json.objects("runs", kOnce, [&](int) {
    json.object("tool", [&] { json.object("driver", write_driver); });
    json.objects("invocations", kOnce, write_invocation);
    json.objects("results", entries_that_fit(), write_result);
  });
  return json.finish();
}

}  // namespace cuwarden

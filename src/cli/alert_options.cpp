#include "cli/alert_options.h"

#include <filesystem>

#include "alerts/alert_reader.h"
#include "base/tell.h"
#include "base/text.h"
#include "cli/fleet_commands.h"

namespace cuwarden {
namespace {

constexpr size_t kShortestPrefix = 4;

Result<size_t> index_among(const std::vector<std::string_view>& names, std::string_view flag,
                           const std::string& name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found != names.end()) return static_cast<size_t>(found - names.begin());
  return fail("{}: \"{}\" is not one of {}", flag, name, join(names, ", "));
}

Status check_kind(const std::string& kind) {
  std::vector<std::string_view> kinds;
  for (size_t i = 0; i < kVerdictNames.size(); ++i) {
    if (is_finding(static_cast<VerdictKind>(i))) kinds.push_back(kVerdictNames.at(i));
  }
  for (const GapKind gap : {GapKind::kUndeclared, GapKind::kUncovered, GapKind::kLost})
    kinds.push_back(name_of(gap));
  TRY(index_among(kinds, "--kind", kind));
  return Ok{};
}

}  // namespace

Result<Time> parse_since(const std::string& text) {
  using namespace std::chrono_literals;
  for (const auto& [letter, unit] : {std::pair('m', 1min), {'h', 1h}, {'d', 24h}}) {
    if (!text.ends_with(letter)) continue;
    if (const auto count = parse_number<uint32_t>(text.substr(0, text.size() - 1)))
      return now() - *count * unit;
  }
  // A plain date means its start here.
  if (const auto time =
          parse_time(text.find('T') == std::string::npos ? text + "T00:00:00Z" : text))
    return *time;
  return fail("--since: \"{}\" is not a date, a time, or an age such as 30m, 12h or 7d", text);
}

Result<std::string> parse_digest_option(const std::string& text) {
  if (auto prefix = parse_digest_prefix(text)) return std::move(*prefix);
  return fail("--digest: \"{}\" is not {} or more digits of a digest", text, kShortestPrefix);
}

Result<std::unique_ptr<AlertSource>> open_alerts(const Location& location) {
  if (location.is_fleet) return fleet_commands()->open_alerts(location.database);
  const auto& state = location.state;
  if (std::error_code error; state && !std::filesystem::is_directory(*state, error))
    return system_error("--state " + *state, error ? error.value() : ENOTDIR);
  AlertReader reader = TRY(AlertReader::open(state ? *state : TRY(default_state_folder()), !state));
  return std::unique_ptr<AlertSource>(std::make_unique<AlertReader>(std::move(reader)));
}

Result<std::unique_ptr<AlertSource>> open_alerts_if_readable(const Location& location) {
  auto opened = open_alerts(location);
  if (opened || location.state || location.is_fleet) return opened;
  tell("warning: going on without the alerts: " + opened.error().message);
  return std::unique_ptr<AlertSource>(std::make_unique<AlertReader>());
}

Result<std::vector<Alert>> select_alerts(AlertSource& store, const AlertFilter& filter) {
  const Time since = filter.since ? TRY(parse_since(*filter.since)) : Time::min();
  const size_t lowest = filter.severity
                            ? TRY(index_among({kSeverityNames.begin(), kSeverityNames.end()},
                                              "--severity", *filter.severity))
                            : 0;
  if (filter.kind) TRY(check_kind(*filter.kind));
  std::set<uint64_t> with_digest;
  if (filter.digest) {
    const std::string prefix = TRY(parse_digest_option(*filter.digest));
    for (const auto& [alert, module] : TRY(store.sightings(prefix))) with_digest.insert(alert);
  }
  std::vector<Alert> alerts = TRY(filter.node ? store.alerts_on(*filter.node) : store.alerts());
  std::erase_if(alerts, [&](const Alert& alert) {
    return alert.last_seen < since || static_cast<size_t>(alert.severity()) < lowest ||
           (filter.kind && alert.kind != *filter.kind) ||
           (filter.workload && alert.workload != *filter.workload) ||
           (filter.digest && !with_digest.contains(alert.id));
  });
  const auto urgency = [](const Alert& alert) {
    return std::tuple(!alert.acknowledged, alert.severity(), alert.newest_code, alert.last_seen,
                      alert.id);
  };
  std::sort(alerts.begin(), alerts.end(),
            [&](const Alert& left, const Alert& right) { return urgency(left) > urgency(right); });
  return alerts;
}

std::string describe(const AlertFilter& filter) {
  std::vector<std::string> parts;
  if (filter.workload) parts.push_back("workload " + *filter.workload);
  if (filter.kind) parts.push_back("kind " + *filter.kind);
  if (filter.severity) parts.push_back("severity " + *filter.severity + " or above");
  if (filter.digest) parts.push_back("module " + *filter.digest);
  if (filter.node) parts.push_back("node " + *filter.node);
  if (filter.since) parts.push_back("findings since " + *filter.since);
  return join(parts, ", ");
}

std::optional<std::string> parse_digest_prefix(std::string_view text) {
  consume(text, "sha256:");
  std::string digits(text);
  for (char& digit : digits) digit = static_cast<char>(tolower(static_cast<uint8_t>(digit)));
  if (digits.size() < kShortestPrefix || digits.size() > 2 * sizeof(Digest) ||
      !consists_of(digits, "0123456789abcdef")) {
    return std::nullopt;
  }
  return "sha256:" + digits;
}

Result<uint64_t> parse_alert_number(std::string_view text, const AlertSource& store) {
  consume(text, store.addressing().target());
  if (const auto number = parse_number<uint64_t>(text)) return *number;
  return fail("\"{}\" is not the number of an alert", text);
}

}  // namespace cuwarden

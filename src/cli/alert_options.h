#pragma once

// What the commands that read alerts share.

#include "cli/commands.h"
#include "explain/explainer.h"

namespace cuwarden {

// A folder that --state names must exist, so that a slip of the hand does not read as "no alerts".
Result<AlertReader> open_alerts(const std::optional<std::string>& state);
// For work that needs no store. The default one may be another user's, and then reads as empty.
Result<AlertReader> open_alerts_if_readable(const std::optional<std::string>& state);

// In order of urgency: open ones first, then by severity, then the latest.
Result<std::vector<Alert>> select_alerts(AlertReader& store, const AlertFilter& filter);
// "workload train, severity high", or "" if it leaves nothing out.
std::string describe(const AlertFilter& filter);

Result<Time> parse_since(const std::string& text);
Result<std::string> parse_digest_option(const std::string& text);
// "sha256:ab12" from that or from "ab12".
std::optional<std::string> parse_digest_prefix(std::string_view text);
// 7 from "7" or "alert:7".
Result<uint64_t> parse_alert_number(std::string_view text);

ExplainerOptions explainer_options(const std::optional<std::string>& state);

}  // namespace cuwarden

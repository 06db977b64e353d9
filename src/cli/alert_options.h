#pragma once

// What the commands that read alerts share.

#include "cli/commands.h"
#include "explain/explainer.h"

namespace cuwarden {

// A folder that --state names must exist, so that a slip of the hand does not read as "no alerts".
Result<std::unique_ptr<AlertSource>> open_alerts(const Location& location);
// For work that needs no store. The default one may be another user's, and then reads as empty.
Result<std::unique_ptr<AlertSource>> open_alerts_if_readable(const Location& location);

// In order of urgency: open ones first, then by severity, then those whose code is newest to the
// fleet, then the latest.
Result<std::vector<Alert>> select_alerts(AlertSource& store, const AlertFilter& filter);
// "workload train, severity high", or "" if it leaves nothing out.
std::string describe(const AlertFilter& filter);

Result<Time> parse_since(const std::string& text);
Result<std::string> parse_digest_option(const std::string& text);
// "sha256:ab12" from that or from "ab12".
std::optional<std::string> parse_digest_prefix(std::string_view text);
// 7 from "7" or "alert:7", or in a fleet from "fleet:7".
Result<uint64_t> parse_alert_number(std::string_view text, const AlertSource& store);

}  // namespace cuwarden

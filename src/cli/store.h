#pragma once

// How the commands that write baselines do so.

#include <functional>

#include "baseline/baseline.h"
#include "cli/commands.h"

namespace cuwarden {

// Tries all that can fail, before work that may take hours.
Status check_output(const std::string& path);
Status check_destination(const Destination& destination);

// Replacing a baseline must not quietly allow again what somebody forbade. So this keeps the
// revocations of the one at `path`, and says what else is lost.
void inherit_from_replaced(const std::string& path, Baseline& baseline);

// Writes what `learn` or `scan` found, and returns what to tell of it, such as "3 modules into
// FILE". What `fell_short` never replaces a good baseline: it goes to FILE.incomplete.
Result<std::string> store_found(const Destination& destination, Baseline found, bool fell_short);

// Reads, changes and writes a baseline, under a lock.
Status update_baseline(const std::string& path, const Labels& labels,
                       const std::function<Status(Baseline&)>& change);

// Writes a baseline with these labels, and says so if that outdates a signature.
Status save_baseline(const std::string& path, const Labels& labels, Baseline& baseline);

Result<Time> parse_time_option(std::string_view flag, const std::string& text);

}  // namespace cuwarden

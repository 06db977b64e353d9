#pragma once

// How the commands that write baselines do so.

#include <functional>

#include "baseline/baseline_set.h"

namespace cuwarden {

// As the user typed them.
struct Labels {
  std::optional<std::string> release;
  std::optional<std::string> serial;
  std::optional<std::string> expires;
};

struct Destination {
  std::string workload;
  std::string output;
  bool append = false;
  Labels labels;
};

bool is_missing(const std::string& path);
Status check_belongs_to(std::string_view workload, const std::string& path,
                        const BaselineHeader& header);

// Tries all that can fail, before work that may take hours.
Status check_output(const std::string& path);
Status check_destination(const Destination& destination);

// Replacing a baseline must not quietly allow again what somebody forbade. So this keeps the
// revocations of the one at `path`, and says what else is lost.
void inherit_from_replaced(const std::string& path, Baseline& baseline);

// Writes what `learn` or `scan` found, and returns what to tell of it, such as "3 modules into
// FILE". What `fell_short` never replaces a good baseline: it goes to FILE.incomplete.
Result<std::string> store_found(const Destination& destination, Baseline found, bool fell_short);
// The same for what a review has refused, which goes to FILE.unapproved.
Result<std::string> store_unapproved(const Destination& destination, Baseline found);

// Reads, changes and writes a baseline, under a lock. It raises the serial, if there is one, so
// that the earlier edition cannot undo the change. `change` also gets the baseline as it was.
// If `destination` names a workload, the file must belong to it, and is made if it is missing.
Status update_baseline(const Destination& destination,
                       const std::function<Status(Baseline&, const BaselineSet& before)>& change);

// The revocation would win, so an approval would only mislead.
Status check_not_revoked(const Digest& digest, const ModuleRecord& record,
                         const BaselineSet& baselines);

// Writes a baseline with these labels, and says so if that outdates a signature.
Status save_baseline(const std::string& path, const Labels& labels, Baseline& baseline);

Result<Time> parse_time_option(std::string_view flag, const std::string& text);

}  // namespace cuwarden

#pragma once

#include "base/json_writer.h"
#include "explain/explanation.h"

namespace cuwarden {

// For a terminal, whatever the names in it hold.
std::string account_text(const Account& account);

// JSON Lines: a summary, and then each explanation.
std::string account_json(const Account& account);

// The fields that `alerts --json` and `explain --json` share.
void write_alert(JsonLine& line, const Alert& alert);
void write_module(JsonLine& line, const SeenModule& seen);

}  // namespace cuwarden

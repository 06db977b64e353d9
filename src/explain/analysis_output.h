#pragma once

#include "base/json_writer.h"
#include "explain/explanation.h"

namespace cuwarden {

// For a terminal, whatever the names in it hold.
// In brief, a new package stands for its modules.
enum class Length { kBrief, kFull };
std::string analysis_text(const Analysis& analysis, Length length);

// JSON Lines: a summary, and then each explanation.
std::string analysis_json(const Analysis& analysis);

// The fields that `alerts --json` and `explain --json` share.
void write_alert(JsonLine& line, const Alert& alert);
void write_module(JsonLine& line, const SeenModule& seen);

}  // namespace cuwarden

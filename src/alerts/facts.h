#pragma once

// Processes and modules are stored as JSON, so that a new field needs no new format.

#include "alerts/alert.h"
#include "base/json_writer.h"
#include "base/result.h"

namespace cuwarden {

// These fields also serve `alerts --json` and `explain --json`.
void write_process(JsonLine& line, const SeenProcess& seen);
void write_examination(JsonLine& line, const SeenModule& seen);

std::string encode_process(const SeenProcess& seen);
Result<SeenProcess> decode_process(std::string_view text);

// Without what has a column of its own: the digest, path, baseline, count and process.
std::string encode_module(const SeenModule& seen);
Result<SeenModule> decode_module(std::string_view text);

}  // namespace cuwarden

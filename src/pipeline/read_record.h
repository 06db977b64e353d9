#pragma once

// A module's bytes to all that a verdict needs to know of them, here or in a worker.

#include "verdict/judge.h"

namespace cuwarden {

inline constexpr std::string_view kReadJob = "read";
inline constexpr std::string_view kReadWithTraitsJob = "read-with-traits";

Result<ModuleRecord> read_record(Bytes bytes, Traits traits);
Result<ModuleRecord> with_traits(ModuleRecord record, Bytes bytes);

inline Contents share(Result<ModuleRecord> record) {
  return std::make_shared<const Result<ModuleRecord>>(std::move(record));
}

// The worker's side: `read_record`, as lines of JSON.
Result<std::string> describe_module(Bytes module, Traits traits);
// The agent's side. A worker that was taken over can say anything, so it checks all that it hears.
Result<ModuleRecord> parse_description(std::string_view description);

}  // namespace cuwarden

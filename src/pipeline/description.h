#pragma once

#include "pipeline/read_record.h"
#include "platform/worker.h"

namespace cuwarden {

inline constexpr std::string_view kReadJob = "read";
inline constexpr std::string_view kReadWithTraitsJob = "read-with-traits";

// The workers that read modules.
class Describers {
 public:
  WorkerPool& pool_for(Traits traits) { return traits == Traits::kFind ? with_traits_ : plain_; }

 private:
  // The largest real module takes a few seconds.
  static constexpr std::chrono::seconds kTimeLimit{60};

  WorkerPool plain_{std::string(kReadJob), kTimeLimit};
  WorkerPool with_traits_{std::string(kReadWithTraitsJob), kTimeLimit};
};

// The worker's side: `read_record`, as lines of JSON.
Result<std::string> describe_module(Bytes module, Traits traits);
// The agent's side. A worker that was taken over can say anything, so it checks all that it hears.
Result<ModuleRecord> parse_description(std::string_view description);

}  // namespace cuwarden

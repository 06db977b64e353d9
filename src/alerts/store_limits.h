#pragma once

#include <chrono>
#include <cstdint>

namespace cuwarden {

struct StoreLimits {
  // Counted from an alert's last finding.
  std::chrono::milliseconds retention = std::chrono::days(90);
  uint64_t max_alerts = 2000;
  // One alert gets a quarter of it at most, or else just one module.
  uint64_t evidence_bytes = uint64_t{1} << 30;
  uint64_t baseline_bytes = uint64_t{512} << 20;  // For the copies of baselines.
  // Once the tables take this much, an alert lists only its first few modules and processes.
  uint64_t table_bytes = uint64_t{256} << 20;

  bool operator==(const StoreLimits&) const = default;
};

// An alert counts every finding, but lists only so many. cuSPARSELt alone has 2,494 modules.
inline constexpr uint64_t kMaxListedModules = 4096;
// Hundreds of low alerts must not fill the tables, and the inventory has all of their modules.
inline constexpr uint64_t kMaxListedWhenLow = 32;
inline constexpr uint64_t kMaxListedProcesses = 512;

}  // namespace cuwarden

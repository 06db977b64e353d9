#pragma once

#include "alerts/finding.h"
#include "alerts/state_folder.h"
#include "alerts/store_limits.h"

namespace cuwarden {

// Puts findings into the tables. Each call needs a transaction.
class AlertWriter {
 public:
  AlertWriter(StateFolder& state, const StoreLimits& limits)
      : state_(state), database_(state.database), limits_(limits) {}

  // The alert that has like findings, or else a new one.
  Result<uint64_t> alert_for(const Finding& finding);
  // Gives false if the alert is gone.
  Result<bool> add(uint64_t alert, const Batch& batch);
  Status keep_evidence(uint64_t alert, const Digest& digest, Bytes bytes);
  // Whether the alert's share of the quota is used up, or its list is full.
  Result<bool> has_enough_evidence(uint64_t alert);

 private:
  Result<uint64_t> find_alert_with_module(const Finding& finding);
  Result<uint64_t> find_alert(const Finding& finding);
  Status add_modules(uint64_t alert, const Batch& batch, uint64_t limit, uint64_t& unlisted);
  Result<uint64_t> evidence_of(uint64_t alert);

  StateFolder& state_;
  Database& database_;
  const StoreLimits& limits_;
  // Sums that would be slow to ask for again with each module of a batch.
  std::map<uint64_t, uint64_t> evidence_by_alert_;
  std::optional<uint64_t> all_evidence_;
};

}  // namespace cuwarden

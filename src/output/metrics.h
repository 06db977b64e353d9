#pragma once

#include <map>
#include <mutex>

#include "model/severity.h"
#include "output/sink.h"

namespace cuwarden {

// What is true of the agent at the moment.
struct AgentState {
  struct Workload {
    uint64_t baselines = 0;
    std::optional<Time> first_expiry;
  };

  std::string_view version;
  bool is_ready = false;
  std::map<std::string, Workload> workloads;
  uint64_t baseline_faults = 0;
  uint64_t drivers = 0;
  uint64_t waiting_bytes = 0;
  uint64_t ring_bytes = 0;
  uint64_t dropped_events = 0;
  uint64_t modules_read = 0;
};

// Counts events for Prometheus. No label holds anything that a tenant chose: a workload is named
// only once the operator has a baseline for it. Threads may share it.
class Metrics : public Sink {
 public:
  Status write(const Event& event) override;

  // In the text format.
  std::string text(const AgentState& state);

 private:
  struct Counts {
    std::array<uint64_t, kVerdictNames.size()> verdicts{};
    uint64_t with_mining_traits = 0;
  };

  Counts& counts_of(const std::string& workload);

  std::mutex mutex_;
  std::map<std::string, Counts> workloads_;
  std::array<uint64_t, 3> gaps_{};
  // Of jobs that have no workload, and of those whose workload has no baseline.
  std::array<std::array<uint64_t, kSeverityNames.size()>, 2> undeclared_{};
  uint64_t killed_ = 0;
  std::map<std::string, uint64_t> faults_ = {{"agent", 0}, {"baseline", 0}, {"kubernetes", 0}};
};

}  // namespace cuwarden

#pragma once

#include "output/metrics.h"
#include "output/outbox.h"
#include "policy/agent_config.h"

namespace cuwarden {

// Everywhere that the agent's events go. No call waits for any of it. Threads may share it.
class Outputs {
 public:
  Status open(const AgentConfig& config);

  void post(LoadEvent load);
  void post(Gap gap);
  void post(Notice notice);
  void flush(std::chrono::milliseconds limit);

  Metrics& metrics() { return metrics_; }
  uint64_t dropped_events() const { return json_ ? json_->dropped() : 0; }

 private:
  Metrics metrics_;
  std::unique_ptr<Outbox> terminal_;
  std::unique_ptr<Outbox> json_;
  std::unique_ptr<Sink> pod_events_;
};

}  // namespace cuwarden

#pragma once

#include "alerts/alert_store.h"
#include "pipeline/host_checker.h"
#include "sensor/ebpf/host_sensor.h"

namespace cuwarden {

// All the parts of `cuwarden agent`. Like its sensor, it ends with the program.
class Agent {
 public:
  Agent(AgentConfig config, std::string_view version);
  ~Agent() = delete;

  // The probes are live when it succeeds.
  Status start();
  // Reloads baselines and tidies up. Call it about once a second.
  void tick();
  // Judges what has been taken, and writes out what it can.
  void stop();
  void flush() { outputs_.flush(kFlushLimit); }

  bool is_healthy();

 private:
  static constexpr std::chrono::seconds kFlushLimit{3};

  Status listen();
  void remember_baselines();
  AgentState state();
  std::function<void(Notice)> notifier();

  const AgentConfig config_;
  const std::string_view version_;
  Outputs outputs_;
  BaselineFolder baselines_;
  Describers readers_;
  ContentReader contents_;
  std::unique_ptr<AlertStore> store_;
  std::unique_ptr<Declarations> declarations_;
  std::unique_ptr<HostChecker> checker_;
  std::atomic<HostSensor*> sensor_{nullptr};
  uint64_t ticks_ = 0;
  // A folder on a network can hang, which must not keep the agent from stopping.
  FairQueue maintenance_;
};

}  // namespace cuwarden

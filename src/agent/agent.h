#pragma once

#include "agent/baseline_folder.h"
#include "agent/enforcer.h"
#include "inventory/inventory_writer.h"
#include "output/metrics.h"
#include "output/queued_sink.h"
#include "pipeline/pipeline.h"
#include "sensor/ebpf/host_sensor.h"

namespace cuwarden {

// All the parts of `cuwarden agent`. Like its sensor, it ends with the program.
class Agent {
 public:
  Agent(AgentConfig config, std::string_view version);
  ~Agent() = delete;

  // The probes are live when it succeeds.
  Status start();
  // Reloads baselines, writes the inventory and tidies up. Call it about once a second.
  void tick();
  // Judges what has been taken, and writes out what it can.
  void stop();
  void flush() { outputs_.flush(); }

  bool is_healthy();

 private:
  Status open_outputs();
  Status open_store();
  Pipeline::Setup pipeline_setup();
  Status listen();
  void reload_baselines(HostSensor& sensor);
  void remember_open_baselines();
  std::vector<std::string> shared_paths();
  AgentState state();
  std::function<void(Notice)> notifier();

  const AgentConfig config_;
  const std::string_view version_;
  Outputs outputs_;
  const std::shared_ptr<Metrics> metrics_ = std::make_shared<Metrics>();
  std::shared_ptr<QueuedSink> json_;
  BaselineFolder baselines_;
  ContentReader contents_;
  AlertStore store_;
  RunningProcesses running_;
  InventoryWriter inventory_;
  Enforcer enforcer_;
  std::unique_ptr<Declarations> declarations_;
  Pipeline pipeline_;
  std::atomic<HostSensor*> sensor_{nullptr};
  uint64_t ticks_ = 0;
  // A folder on a network can hang, which must not keep the agent from stopping.
  FairQueue maintenance_;
};

}  // namespace cuwarden

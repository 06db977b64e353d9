#pragma once

#include "agent/baseline_folder.h"
#include "agent/config_watch.h"
#include "agent/duty_record.h"
#include "agent/enforcer.h"
#include "agent/status_record.h"
#include "inventory/inventory_writer.h"
#include "output/level_filter.h"
#include "output/metrics.h"
#include "output/queued_sink.h"
#include "pipeline/pipeline.h"
#include "sensor/ebpf/host_sensor.h"

namespace cuwarden {

struct AgentSetup {
  ConfigWatch config;
  std::string_view version;
  bool takes_over = false;  // From an agent that is on duty, where there is one.
  bool must_take_over = false;
};

// All the parts of `cuwarden agent`. Like its sensor, it ends with the program.
class Agent {
 public:
  explicit Agent(AgentSetup setup);
  ~Agent() = delete;

  // The probes are live when it succeeds.
  Status start();
  // Reloads what has changed, writes the inventory and tidies up. Call it about once a second.
  void tick();
  // Reads the configuration and the keys at the next tick, changed or not.
  void ask_for_reload() { is_reload_asked_for_ = true; }
  // These judge what has been taken, and write out what they can.
  void stop();
  void hand_over();
  void flush() { outputs_.flush(); }
  void notify(Notice notice) { outputs_.publish(std::move(notice)); }

  SuccessorWatch& successors() { return successors_; }
  bool is_healthy();

 private:
  enum Task : uint64_t {
    kReload,
    kIndex,
    kRecheck,
    kInventory,
    kTidy,
    kDuty,
    kStatus,
    kSandboxes,
    kTaskCount
  };

  static Notice fault(const char* status, std::string reason) {
    return {.type = "agent", .status = status, .reason = std::move(reason), .is_fault = true};
  }

  Status open_outputs();
  Status open_store();
  void apply_state_group();
  Pipeline::Setup pipeline_setup();
  Status listen();
  Status find_predecessor();
  void begin_duty(HostSensor& sensor, std::vector<Process> ended);
  void report_sandboxed_pods();
  void report_absence(HostSensor& sensor, const std::vector<Process>& ended);
  void follow_predecessor();
  void warn_of_settings(const WorkloadSettings& settings);
  void reload(HostSensor& sensor);
  bool reload_config(bool is_asked_for);
  void finish();
  void remember_open_baselines();
  std::vector<std::string> shared_paths();
  AgentState state();
  void record_status(HostSensor& sensor);
  std::function<void(Notice)> notifier();

  ConfigWatch config_watch_;
  const AgentConfig config_;  // As at the start. Later workloads are in `declarations_`.
  const std::string_view version_;
  const bool takes_over_;
  const bool must_take_over_;
  const Post post_;
  const DutyRecord duty_;
  StatusRecord status_record_;
  std::optional<Predecessor> predecessor_;  // Until it has finished.
  SuccessorWatch successors_;
  bool is_on_duty_ = false;                      // Not beside another agent at the same post.
  std::optional<uint64_t> last_tick_to_listen_;  // While the predecessor has the port.
  std::atomic<bool> is_reload_asked_for_{false};
  Outputs outputs_;
  const std::shared_ptr<Metrics> metrics_ = std::make_shared<Metrics>();
  std::shared_ptr<QueuedSink> json_;
  std::shared_ptr<LevelFilter> level_filter_;  // In front of `json_`.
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

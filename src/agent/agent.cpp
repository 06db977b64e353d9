#include "agent/agent.h"

#include <malloc.h>

#include "output/json_sink.h"
#include "output/pod_events.h"
#include "output/status_server.h"
#include "output/terminal.h"

namespace cuwarden {
namespace {

constexpr uint64_t kTicksBetweenTidying = 10;
// Longer than the probes remember a copy, so that a repeat finds its contents.
constexpr uint64_t kTicksBetweenAging = 120;
constexpr std::chrono::minutes kTerminalPeriod(10);
// The sensor has waited for these too.
constexpr std::chrono::seconds kExplanationLimit(1);
constexpr std::chrono::seconds kInventoryLimit(3);

enum Task : uint64_t { kReload, kIndex, kRecheck, kInventory, kTidy, kTaskCount };

Notice fault(const char* status, std::string reason) {
  return {.type = "agent", .status = status, .reason = std::move(reason), .is_fault = true};
}

}  // namespace

Agent::Agent(AgentConfig config, std::string_view version)
    : config_(std::move(config)),
      version_(version),
      baselines_(config_, notifier()),
      store_(config_.state, config_.alerts,
             [this](const std::string& folder) {
               outputs_.publish(fault("alerts_set_aside",
                                      "alerts.db was damaged, so a new one takes its place; the "
                                      "old one and its evidence are in " +
                                          folder));
             }),
      inventory_(config_.state, {config_.alerts.retention}, running_, notifier()),
      pipeline_(pipeline_setup(), contents_, store_, outputs_),
      maintenance_(kTaskCount) {}

std::function<void(Notice)> Agent::notifier() {
  return [this](Notice notice) { outputs_.publish(std::move(notice)); };
}

Pipeline::Setup Agent::pipeline_setup() {
  return {.identify =
              [this](const ProcessRef& process) {
                return process.cgroup_id != 0 ? declarations_->of(process) : Declaration();
              },
          .judge_for =
              [this](const Declaration& job) {
                return baselines_.judges().judge_for(job.workload, job.shared);
              },
          .enforce = [this](const ProcessRef& process) { return enforcer_.kill(process); },
          .notify = notifier(),
          .catalogue = &baselines_.judges(),
          .running = &running_};
}

Status Agent::start() {
  TRY(open_outputs());
  TRY(open_store());
  TRY(baselines_.load(BaselineFolder::Use::kKeepUpToDate));
  remember_open_baselines();
  inventory_.restore();
  TRY(listen());
  TRY(contents_.start_workers());
  declarations_ = TRY(Declarations::start(config_.workloads, notifier()));
  sensor_ =
      TRY(HostSensor::start({{config_.cgroup}, config_.drivers, config_.ring_buffer}, pipeline_));
  if (baselines_.in_use().empty()) {
    outputs_.publish(Notice{"agent", "no_baselines",
                            "every module is examined as undeclared; `cuwarden alerts` puts first "
                            "what deserves a look, and `cuwarden inventory` shows who loads what"});
  }
  return Ok{};
}

Status Agent::open_outputs() {
  outputs_.add(metrics_);
  // A demangler is a parser too, and this process is root's.
  const auto mangled = [](std::string_view name) { return std::string(name); };
  outputs_.add(TRY(QueuedSink::start(std::make_shared<TerminalSink>(mangled, kTerminalPeriod),
                                     [](const Error&) {})));
  if (!config_.events.empty()) {
    json_ = TRY(QueuedSink::start(TRY(JsonSink::open(config_.events, JsonSink::Rotation::kFollow)),
                                  [this](const Error& error) {
                                    outputs_.publish(fault("events_failed", error.message),
                                                     json_.get());
                                  }));
    outputs_.add(json_);
  }
  if (const auto& cluster = config_.workloads.kubernetes; cluster && cluster->posts_events)
    outputs_.add(TRY(PodEvents::start(cluster->access, cluster->node_name, notifier())));
  return Ok{};
}

// Only a fault of the settings is a reason to leave the machine unwatched.
Status Agent::open_store() {
  const Status opened = store_.open();
  if (opened) return Ok{};
  const Error& error = opened.error();
  if (!is_disk_full(error) && error.number != EIO && error.number != EBUSY) return error;
  outputs_.publish(
      fault("alerts_failed", "findings will be stored once that is possible: " + error.message));
  return Ok{};
}

Status Agent::listen() {
  if (config_.listen == kNoListenAddress) return Ok{};
  const std::string address(config_.listen.empty() ? kDefaultListenAddress : config_.listen);
  const auto port = serve_status(
      address, {[this] { return metrics_->text(state()); }, [this] { return is_healthy(); },
                [this] { return sensor_ != nullptr && is_healthy(); }});
  // Checking loads matters more than a port that nobody asked for.
  if (!port && !config_.listen.empty()) return port.error();
  outputs_.publish(port ? Notice{"agent", "listening",
                                 fmt::format("metrics and health are at {}:{}",
                                             address.substr(0, address.rfind(':')), *port)}
                        : Notice{"agent", "not_listening",
                                 port.error().message + "; choose another with --listen"});
  return Ok{};
}

void Agent::tick() {
  const auto post = [this](Task task, FairQueue::Job job) {
    if (maintenance_.waiting_in(task) == 0) maintenance_.post(task, std::move(job));
  };
  if (ticks_ == 0) post(kIndex, [this] { baselines_.judges().index_closed_baselines(); });
  post(kReload, [this, sensor = sensor_.load()] { reload_baselines(*sensor); });
  if (running_.has_any_due()) post(kRecheck, [this] { pipeline_.recheck_running_processes(); });
  if (running_.has_news()) post(kInventory, [this] { inventory_.write(shared_paths()); });
  if (++ticks_ % kTicksBetweenAging == 0) contents_.age();
  if (ticks_ % kTicksBetweenTidying != 0) return;
  post(kTidy, [this] {
    declarations_->sweep();
    running_.forget_ended();
    baselines_.judges().close_idle_baselines();
    malloc_trim(0);
  });
}

void Agent::reload_baselines(HostSensor& sensor) {
  if (baselines_.refresh()) {
    // What was `known` by its digest may need its bytes now.
    sensor.forget_copies();
    running_.note_reload();
    maintenance_.post(kRecheck, [this] { pipeline_.recheck_running_processes(); });
    maintenance_.post(kIndex, [this] { baselines_.judges().index_closed_baselines(); });
  }
  remember_open_baselines();
}

// Only those that jobs here have needed, or `explain` would have hundreds to read through.
void Agent::remember_open_baselines() {
  store_.use_baselines(baselines_.judges().open_files());
}

std::vector<std::string> Agent::shared_paths() {
  std::vector<std::string> paths;
  for (const auto& baseline : baselines_.in_use()) {
    if (std::ranges::count(config_.workloads.shared, baseline->header().workload) != 0)
      paths.push_back(baseline->path());
  }
  return paths;
}

void Agent::stop() {
  sensor_.exchange(nullptr)->stop();
  pipeline_.finish(kExplanationLimit);
  maintenance_.post(kInventory, [this] { inventory_.write(shared_paths()); });
  remember_open_baselines();
  if (const Status flushed = store_.flush(); !flushed)
    outputs_.publish(fault(
        "alerts_failed", "some findings are missing from the alerts: " + flushed.error().message));
  maintenance_.wait_until_idle(kInventory, kInventoryLimit);
  flush();
}

bool Agent::is_healthy() {
  HostSensor* sensor = sensor_;
  return sensor == nullptr || sensor->condition().is_alive;
}

AgentState Agent::state() {
  AgentState state{.version = version_,
                   .baseline_faults = baselines_.fault_count(),
                   .ring_bytes = config_.ring_buffer,
                   .dropped_events = json_ ? json_->dropped() : 0,
                   .modules_read = contents_.read_count()};
  if (HostSensor* sensor = sensor_) {
    const HostSensor::Condition condition = sensor->condition();
    state.is_ready = condition.is_alive;
    state.drivers = condition.drivers.size();
    state.waiting_bytes = condition.waiting_bytes;
  }
  for (const auto& file : baselines_.in_use()) {
    AgentState::Workload& workload = state.workloads[file->header().workload];
    ++workload.baselines;
    const auto expiry = file->header().expires;
    if (expiry) workload.first_expiry = std::min(*expiry, workload.first_expiry.value_or(*expiry));
  }
  return state;
}

}  // namespace cuwarden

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

enum Task : uint64_t { kReload, kTidy, kTaskCount };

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
      pipeline_(pipeline_setup(), contents_, store_, outputs_),
      maintenance_(kTaskCount) {}

std::function<void(Notice)> Agent::notifier() {
  return [this](Notice notice) { outputs_.publish(std::move(notice)); };
}

Pipeline::Setup Agent::pipeline_setup() {
  return {
      .identify =
          [this](const ProcessRef& process) {
            return process.cgroup_id != 0 ? declarations_->of(process) : Declaration();
          },
      .judge_for = [this](const std::string& workload) { return baselines_.judge_for(workload); },
      .enforce = [this](const ProcessRef& process) { return enforcer_.kill(process); },
      .notify = notifier()};
}

Status Agent::start() {
  TRY(open_outputs());
  TRY(open_store());
  TRY(baselines_.load(BaselineFolder::Use::kKeepUpToDate));
  store_.use_baselines(baselines_.in_use());
  TRY(listen());
  TRY(contents_.start_workers());
  declarations_ = TRY(Declarations::start(config_.workloads, notifier()));
  sensor_ =
      TRY(HostSensor::start({{config_.cgroup}, config_.drivers, config_.ring_buffer}, pipeline_));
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
  post(kReload, [this, sensor = sensor_.load()] {
    if (!baselines_.refresh()) return;
    // What was `known` by its digest may need its bytes now.
    sensor->forget_copies();
    store_.use_baselines(baselines_.in_use());
  });
  if (++ticks_ % kTicksBetweenAging == 0) contents_.age();
  if (ticks_ % kTicksBetweenTidying != 0) return;
  post(kTidy, [this] {
    declarations_->sweep();
    malloc_trim(0);
  });
}

void Agent::stop() {
  sensor_.exchange(nullptr)->stop();
  pipeline_.finish(kExplanationLimit);
  if (const Status flushed = store_.flush(); !flushed)
    outputs_.publish(fault(
        "alerts_failed", "some findings are missing from the alerts: " + flushed.error().message));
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
                   .dropped_events = json_ ? json_->dropped() : 0};
  if (HostSensor* sensor = sensor_) {
    const HostSensor::Condition condition = sensor->condition();
    state.is_ready = condition.is_alive;
    state.drivers = condition.drivers.size();
    state.waiting_bytes = condition.waiting_bytes;
  }
  for (const SharedBaseline& file : baselines_.in_use()) {
    AgentState::Workload& workload = state.workloads[file->header().workload];
    ++workload.baselines;
    const auto expiry = file->header().expires;
    if (expiry) workload.first_expiry = std::min(*expiry, workload.first_expiry.value_or(*expiry));
  }
  return state;
}

}  // namespace cuwarden

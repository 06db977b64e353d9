#include "agent/agent.h"

#include <malloc.h>

#include "alerts/state_group.h"
#include "identity/users.h"
#include "model/event_codec.h"
#include "output/json_sink.h"
#include "output/ocsf_encoder.h"
#include "output/pod_events.h"
#include "output/status_server.h"
#include "output/terminal.h"
#include "sensor/ebpf/host_drivers.h"

namespace cuwarden {
namespace {

constexpr uint64_t kTicksBetweenTidying = 10;
// Longer than the probes remember a copy, so that a repeat finds its contents.
constexpr uint64_t kTicksBetweenAging = 120;
// Longer than an agent takes to stop.
constexpr uint64_t kTicksToWaitForPort = 90;
constexpr std::chrono::seconds kPodListLimit(15);
constexpr std::chrono::minutes kTerminalPeriod(10);
// The sensor has waited for these too.
constexpr std::chrono::seconds kExplanationLimit(1);
constexpr std::chrono::seconds kInventoryLimit(3);

JsonSink::Encoder encoder_for(EventFormat format, std::string_view version) {
  if (format == EventFormat::kCuwarden) return encode_event;
  return [version](const Event& event) { return encode_ocsf(event, version); };
}

}  // namespace

Agent::Agent(AgentSetup setup)
    : config_watch_(std::move(setup.config)),
      config_(config_watch_.first()),
      version_(setup.version),
      takes_over_(setup.takes_over),
      must_take_over_(setup.must_take_over),
      post_{config_.state, config_.cgroup},
      duty_(post_),
      status_record_(post_),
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
  return [this](Notice notice) { notify(std::move(notice)); };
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
  // So that a fleet hears of an agent that gets no further. `record_status` tries again.
  (void)node_key(config_.state);
  TRY(baselines_.load(BaselineFolder::Use::kKeepUpToDate));
  remember_open_baselines();
  TRY(find_predecessor());
  if (is_on_duty_) apply_state_group();
  std::vector<Process> ended = predecessor_ ? std::vector<Process>() : inventory_.restore();
  if (predecessor_) last_tick_to_listen_ = kTicksToWaitForPort;
  TRY(listen());
  TRY(contents_.start_workers());
  declarations_ = TRY(Declarations::start(config_.workloads, notifier()));
  // Or every labelled pod would go from the predecessor's care to `undeclared`.
  if (predecessor_)
    TRY(declarations_->wait_for_pods(kPodListLimit).about("the agent on duty is not relieved"));
  const bool is_in_cluster = config_.workloads.kubernetes.has_value();
  HostSensor* sensor = TRY(HostSensor::start({.scope = {config_.cgroup},
                                              .drivers = config_.drivers,
                                              .ring_size = config_.ring_buffer,
                                              .may_lack_drivers = is_in_cluster,
                                              .is_muted = predecessor_.has_value()},
                                             pipeline_));
  begin_duty(*sensor, std::move(ended));
  sensor_ = sensor;
  if (is_on_duty_) record_status(*sensor);
  if (const Status reached = check_host_root(); !reached)
    notify({"agent", "no_host_root", reached.error().message, "", "", is_in_cluster});
  warn_of_settings(config_.workloads);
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
    const auto file = TRY(JsonSink::open(
        config_.events, encoder_for(config_.events_format, version_), JsonSink::Rotation::kFollow));
    json_ = TRY(QueuedSink::start(file, [this](const Error& error) {
      outputs_.publish(fault("events_failed", error.message), level_filter_.get());
    }));
    level_filter_ = std::make_shared<LevelFilter>(json_, config_.events_level);
    outputs_.add(level_filter_);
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

// The fleet's sender is no reason to leave the machine unwatched.
void Agent::apply_state_group() {
  const auto report = [this](const Error& error) {
    notify(fault("state_group_failed", "state_group: " + error.message));
  };
  std::optional<gid_t> group;
  if (!config_.state_group.empty()) {
    const auto id = id_of_group(config_.state_group);
    if (id) group = *id;
    if (!id) report(id.error());
  }
  if (const Status set = set_state_group(config_.state, group); !set) report(set.error());
}

Status Agent::listen() {
  if (config_.listen == kNoListenAddress) return Ok{};
  const std::string address(config_.listen.empty() ? kDefaultListenAddress : config_.listen);
  const auto port = serve_status(
      address, {[this] { return metrics_->text(state()); }, [this] { return is_healthy(); },
                [this] { return sensor_ != nullptr && is_healthy(); }});
  if (!port && ticks_ < last_tick_to_listen_.value_or(0)) return Ok{};
  last_tick_to_listen_.reset();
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
  follow_predecessor();
  if (is_on_duty_ && is_healthy())
    post(kDuty, [this] { duty_.renew(!store_.is_failing() && !inventory_.is_failing()); });
  if (is_on_duty_) post(kStatus, [this, sensor = sensor_.load()] { record_status(*sensor); });
  post(kReload, [this, sensor = sensor_.load()] { reload(*sensor); });
  if (config_.workloads.kubernetes) post(kSandboxes, [this] { report_sandboxed_pods(); });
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

void Agent::report_sandboxed_pods() {
  for (Gap& gap : declarations_->gaps_for_sandboxed_pods()) pipeline_.on_gap({}, std::move(gap));
}

// Only those that jobs here have needed, or `explain` would have hundreds to read through.
void Agent::remember_open_baselines() {
  store_.use_baselines(baselines_.judges().open_files());
}

std::vector<std::string> Agent::shared_paths() {
  std::vector<std::string> paths;
  const auto settings = declarations_->settings();
  for (const auto& baseline : baselines_.in_use()) {
    if (std::ranges::count(settings->shared, baseline->header().workload) != 0)
      paths.push_back(baseline->path());
  }
  return paths;
}

void Agent::stop() {
  // Just before the probes fall silent, as the outage starts there.
  if (is_on_duty_) maintenance_.post(kDuty, [this] { (void)duty_.end(); });
  maintenance_.wait_until_idle(kDuty, kExplanationLimit);
  finish();
}

void Agent::finish() {
  sensor_.exchange(nullptr)->stop();
  pipeline_.finish(kExplanationLimit);
  maintenance_.post(kInventory, [this] {
    // The next agent takes those that are left for jobs of the outage.
    running_.forget_ended();
    inventory_.write(shared_paths());
  });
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

#include "agent/agent.h"

#include <malloc.h>

#include "output/status_server.h"
#include "pipeline/description.h"

namespace cuwarden {
namespace {

constexpr uint64_t kTicksBetweenTidying = 10;
// Longer than the probes remember a copy, so that a repeat finds its contents.
constexpr uint64_t kTicksBetweenAging = 120;

enum Task : uint64_t { kReload, kTidy, kTaskCount };

}  // namespace

Agent::Agent(AgentConfig config, std::string_view version)
    : config_(std::move(config)),
      version_(version),
      baselines_(config_.baselines, config_.trust, notifier()),
      contents_(readers_),
      maintenance_(kTaskCount) {}

std::function<void(Notice)> Agent::notifier() {
  return [this](Notice notice) { outputs_.post(std::move(notice)); };
}

Status Agent::start() {
  TRY(outputs_.open(config_));
  TRY(baselines_.load());
  store_ = TRY(AlertStore::open(config_.state, config_.alerts));
  remember_baselines();
  TRY(listen());
  for (const Traits traits : {Traits::kSkip, Traits::kFind})
    TRY(readers_.pool_for(traits).warm_up());
  declarations_ = TRY(Declarations::start(config_.workloads, notifier()));
  checker_ =
      std::make_unique<HostChecker>(*declarations_, baselines_, contents_, *store_, outputs_);
  sensor_ =
      TRY(HostSensor::start({{config_.cgroup}, config_.drivers, config_.ring_buffer}, *checker_));
  return Ok{};
}

Status Agent::listen() {
  if (config_.listen == kNoListenAddress) return Ok{};
  const std::string address(config_.listen.empty() ? kDefaultListenAddress : config_.listen);
  const auto port = serve_status(address, {[this] { return outputs_.metrics().text(state()); },
                                           [this] { return is_healthy(); },
                                           [this] { return sensor_ != nullptr && is_healthy(); }});
  // Checking loads matters more than a port that nobody asked for.
  if (!port && !config_.listen.empty()) return port.error();
  outputs_.post(port ? Notice{"agent", "listening",
                              fmt::format("metrics and health are at {}:{}",
                                          address.substr(0, address.rfind(':')), *port)}
                     : Notice{"agent", "not_listening",
                              port.error().message + "; choose another with --listen"});
  return Ok{};
}

void Agent::remember_baselines() {
  store_->release_baselines();
  for (const auto& [path, file] : baselines_.in_use()) {
    // If the store cannot be written, the first finding says so.
    (void)store_->remember_baseline(path, file->bytes());
  }
}

void Agent::tick() {
  const auto post = [this](Task task, FairQueue::Job job) {
    if (maintenance_.waiting_in(task) == 0) maintenance_.post(task, std::move(job));
  };
  post(kReload, [this, sensor = sensor_.load()] {
    if (!baselines_.refresh()) return;
    // What was `known` by its digest may need its bytes now.
    sensor->forget_copies();
    remember_baselines();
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
  if (const Status flushed = store_->flush(); !flushed) {
    outputs_.post({.type = "agent",
                   .status = "alerts_failed",
                   .reason = flushed.error().message,
                   .is_fault = true});
  }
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
                   .dropped_events = outputs_.dropped_events()};
  if (HostSensor* sensor = sensor_) {
    const HostSensor::Condition condition = sensor->condition();
    state.is_ready = condition.is_alive;
    state.drivers = condition.drivers.size();
    state.waiting_bytes = condition.waiting_bytes;
  }
  for (const auto& [path, file] : baselines_.in_use()) {
    AgentState::Workload& workload = state.workloads[file->header().workload];
    ++workload.baselines;
    const auto expiry = file->header().expires;
    if (expiry) workload.first_expiry = std::min(*expiry, workload.first_expiry.value_or(*expiry));
  }
  return state;
}

}  // namespace cuwarden

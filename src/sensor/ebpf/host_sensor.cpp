#include "sensor/ebpf/host_sensor.h"

#include "platform/proc.h"
#include "sensor/ebpf/host_drivers.h"

namespace cuwarden {
namespace {

constexpr uint64_t kSecond = 1'000'000'000;
constexpr uint64_t kSinceBoot = 1;
constexpr uint64_t kMaxSilence = 30 * kSecond;
constexpr std::chrono::seconds kStopLimit(5);
// A call passes the two agents' probes one after the other. Both are live for this long, so that no
// call meets one too early and the other too late.
constexpr std::chrono::milliseconds kOverlap(20);
constexpr uint64_t kRoundsBetweenDriverSearches = 15;
// Listing a busy machine's open files takes a while, so it is done less often there.
constexpr uint64_t kPauseToListingRatio = 5000;
constexpr uint64_t kMaxListingPause = 30 * kSecond;

enum Task : uint64_t { kRelease, kSweep, kSearch, kListHolders, kTaskCount };
enum Loop : size_t { kIntakeLoop, kDiscoveryLoop, kMaintenanceLoop };

}  // namespace

HostSensor::HostSensor(Options options, std::unique_ptr<Probes> probes, std::unique_ptr<Ring> ring,
                       std::unique_ptr<MappingWatch> watch, LoadHandler& handler)
    : options_(std::move(options)),
      handler_(handler),
      probes_(std::move(probes)),
      watch_(std::move(watch)),
      callers_(*probes_, files_),
      libraries_(*probes_, options_.drivers),
      drivers_(*probes_, [&handler](const Notice& notice) { handler.on_notice(notice); }),
      coverage_(*probes_, *watch_, drivers_, handler),
      criu_marks_(*probes_),
      restores_(*probes_, drivers_, coverage_),
      intake_(*probes_, std::move(ring), files_, callers_, libraries_, handler),
      discovery_(*probes_, *watch_, drivers_, coverage_, files_, callers_, criu_marks_, handler),
      maintenance_(kTaskCount) {}

Result<HostSensor*> HostSensor::start(const Options& options, LoadHandler& handler) {
  auto probes = TRY(Probes::load(options.scope, options.ring_size));
  probes->shared().is_muted = options.is_muted ? 1 : 0;
  auto ring = TRY(Ring::open(*probes));
  auto watch = TRY(MappingWatch::open(options.scope));
  static std::vector<HostSensor*>& all = *new std::vector<HostSensor*>;
  all.push_back(
      new HostSensor(options, std::move(probes), std::move(ring), std::move(watch), handler));
  TRY(all.back()->begin());
  return all.back();
}

Status HostSensor::begin() {
  TRY(drivers_.warm_up());
  // A machine may get its driver later, and must not pass for watched until then.
  TRY(probes_->mark(TRY(open_regular_file("/proc/self/exe")).get()));
  TRY(restores_.open());
  for (const std::string& path : options_.drivers) {
    const Status probed = probe_named_driver(*probes_, drivers_, path);
    if (!probed && !(options_.may_lack_drivers && probed.error().number == ENOENT)) return probed;
    if (!probed) handler_.on_notice({"driver", "missing", "it gets probes once it is there", path});
  }
  probe_installed_drivers(*probes_, drivers_);
  criu_marks_.mark_installed();
  libraries_.refresh();
  for (auto& last : last_rounds_) last = nanoseconds_since_boot();
  intake_thread_ = std::thread([this] {
    for (; !is_stopping_; last_rounds_[kIntakeLoop] = nanoseconds_since_boot()) intake_.step();
    intake_.finish(kStopLimit);
  });
  std::thread([this] {
    for (; !is_stopping_; last_rounds_[kDiscoveryLoop] = nanoseconds_since_boot())
      discovery_.step();
  }).detach();
  std::thread([this] {
    while (!is_stopping_) restores_.step();
  }).detach();
  if (!is_in_first_pid_namespace() && options_.scope.cgroup.empty() && options_.scope.pid == 0) {
    coverage_.report({}, std::nullopt,
                     "the agent is in a PID namespace of its own, and cannot find the drivers of "
                     "processes outside it; run it with the host's (hostPID, --pid=host)");
  }
  discovery_.catch_up();
  std::thread([this] { run_maintenance(); }).detach();
  return Ok{};
}

void HostSensor::run_maintenance() {
  uint64_t next_listing = 0;
  for (uint64_t round = 1; !is_stopping_; ++round) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    const uint64_t now = last_rounds_[kMaintenanceLoop] = nanoseconds_since_boot();
    probes_->refresh_clock();
    // Each of these can hang, and is then left out until it is back.
    const auto post = [this](Task task, FairQueue::Job job) {
      if (maintenance_.waiting_in(task) == 0) maintenance_.post(task, std::move(job));
    };
    if (files_.may_hold_any()) post(kRelease, [this] { files_.sweep(); });
    coverage_.sweep();
    callers_.sweep();
    post(kSweep, [this] {
      for (const std::string& path : drivers_.sweep()) {
        coverage_.report({.path = path}, std::nullopt,
                         "a driver was overwritten while in use, and has lost its probes");
      }
    });
    if (round % kRoundsBetweenDriverSearches == 0) {
      post(kSearch, [this] {
        for (const std::string& path : options_.drivers) {
          (void)probe_named_driver(*probes_, drivers_, path);
        }
        probe_installed_drivers(*probes_, drivers_);
        criu_marks_.mark_installed();
        libraries_.refresh();
      });
    }
    if (now < next_listing) continue;
    const uint64_t start = nanoseconds_of_this_thread();
    auto holders = coverage_.list_device_holders();
    next_listing = now + std::min(kMaxListingPause,
                                  (nanoseconds_of_this_thread() - start) * kPauseToListingRatio);
    if (holders.empty()) continue;
    post(kListHolders, [this, now, pids = std::move(holders)] {
      for (const pid_t pid : coverage_.check_device_holders(pids)) {
        // A driver that is found only now may have been in use since the process started.
        discovery_.look_at_process(pid, coverage_.maps_probed_driver(pid) ? now : kSinceBoot);
      }
    });
  }
}

std::vector<HostProcess> HostSensor::take_early_processes() {
  std::map<pid_t, HostProcess> by_pid;
  for (const EarlyProcess& early : coverage_.take_early_processes()) {
    by_pid.try_emplace(early.event.pid,
                       early.process.value_or(HostProcess{.process = {.pid = early.event.pid}}));
  }
  std::vector<HostProcess> processes;
  processes.reserve(by_pid.size());
  for (auto& [pid, process] : by_pid) processes.push_back(std::move(process));
  return processes;
}

void HostSensor::report_early_processes() {
  for (const EarlyProcess& early : coverage_.take_early_processes())
    coverage_.on_driver_mapped(early.event, early.process, early.probed);
}

bool HostSensor::take_over(const std::function<bool()>& relieve) {
  coverage_.note_handover(nanoseconds_since_boot());
  atomically(probes_->shared().is_muted) = 0;
  std::this_thread::sleep_for(kOverlap);
  const bool is_relieved = relieve();
  if (!is_relieved) coverage_.note_handover(0);
  return is_relieved;
}

void HostSensor::mute() {
  atomically(probes_->shared().is_muted) = 1;
}

void HostSensor::finish_discovery() {
  // The round that is under way may have read its events already.
  for (int round = 0; round < 2; ++round) {
    const uint64_t start = nanoseconds_since_boot();
    while (last_rounds_[kDiscoveryLoop] < start && nanoseconds_since_boot() < start + 2 * kSecond)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  discovery_.wait_until_idle();
}

void HostSensor::stop() {
  mute();
  is_stopping_ = true;
  intake_thread_.join();
  coverage_.finish();
}

HostSensor::Condition HostSensor::condition() {
  const uint64_t now = nanoseconds_since_boot();
  return {std::all_of(last_rounds_.begin(), last_rounds_.end(),
                      [now](const auto& last) { return last + kMaxSilence > now; }),
          atomically(probes_->shared().waiting), drivers_.paths()};
}

}  // namespace cuwarden

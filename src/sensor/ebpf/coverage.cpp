#include "sensor/ebpf/coverage.h"

#include <thread>

#include "sensor/proc.h"

namespace cuwarden {
namespace {

constexpr unsigned kMaxReportThreads = 16;
// A load fails until the process has set up the driver, which is taken to need this long.
constexpr std::chrono::milliseconds kDriverSetUpTime(200);
constexpr uint64_t kMillisecond = 1'000'000;

}  // namespace

HostCoverage::HostCoverage(Probes& probes, Drivers& drivers, HostHandler& handler)
    : probes_(probes), drivers_(drivers), handler_(handler), reports_(kMaxReportThreads) {}

void HostCoverage::report(const MappingEvent& event, const std::optional<HostProcess>& process,
                          std::string reason) {
  const ProcessId id(event.pid, process ? process->whereabouts.start_ticks : 0);
  if (const std::lock_guard lock(mutex_); !reported_.emplace(id, reason).second) return;
  Gap gap{.kind = GapKind::kUncovered, .reason = std::move(reason), .path = event.path};
  if (event.pid != 0) gap.process = process ? process->process : Process{.pid = event.pid};
  reports_.post(process ? process->whereabouts.cgroup_id : 0, [this, process, gap] {
    handler_.on_gap(process ? &process->whereabouts : nullptr, gap);
  });
}

void HostCoverage::report_opencl(const MappingEvent& event,
                                 const std::optional<HostProcess>& process) {
  report(event, process, "it uses OpenCL, whose code cuwarden cannot see");
}

void HostCoverage::on_driver_mapped(const MappingEvent& event,
                                    const std::optional<HostProcess>& process,
                                    const Drivers::Probed& probed) {
  if (probed.lacks_table) {
    report(event, process, "the entry points for CUDA 11 runtimes were not found in this driver");
  }
  if (event.time >= probed.since) return;
  if (event.time == 0) {
    return report(event, process,
                  "it had the driver before the probes were in place, so what it "
                  "loaded until then is not known");
  }
  if (!process)
    return report(event, process, "it ended before the probes on its driver were in place");
  if (std::chrono::nanoseconds(probed.since - event.time) > kDriverSetUpTime) {
    return report(
        event, process,
        fmt::format("the probes on its driver were in place only {} ms after it mapped that",
                    (probed.since - event.time) / kMillisecond));
  }
  const std::lock_guard lock(mutex_);
  if (!latecomers_.emplace(event.pid, process->whereabouts.start_ticks).second) return;
  reports_.post(~process->whereabouts.cgroup_id,
                [this, event, seen = *process] { check_latecomer(event, seen); });
}

// One that is gone this soon, with no load seen, may have done all its work ahead of the probes.
void HostCoverage::check_latecomer(const MappingEvent& event, const HostProcess& process) {
  const auto age = std::chrono::nanoseconds(nanoseconds_since_boot() - event.time);
  std::this_thread::sleep_for(kDriverSetUpTime - age);
  const bool has_ended = !is_running(event.pid, process.whereabouts.start_ticks);
  // Its last loads may still be in the ring.
  if (has_ended) std::this_thread::sleep_for(kDriverSetUpTime / 4);
  std::unique_lock lock(mutex_);
  const bool is_unseen = latecomers_.erase({event.pid, process.whereabouts.start_ticks}) != 0;
  lock.unlock();
  if (has_ended && is_unseen) {
    report(event, process,
           "it mapped the driver before the probes were in place, and ended at once");
  }
}

void HostCoverage::on_first_load(const HostProcess& process) {
  const std::lock_guard lock(mutex_);
  latecomers_.erase({process.whereabouts.pid, process.whereabouts.start_ticks});
}

std::vector<pid_t> HostCoverage::list_device_holders() {
  const auto pids = probes_.list_device_holders();
  if (std::exchange(can_list_holders_, static_cast<bool>(pids)) && !pids) {
    report({}, std::nullopt, "cannot tell which processes hold a GPU: " + pids.error().message);
  }
  return pids ? *pids : std::vector<pid_t>();
}

std::vector<pid_t> HostCoverage::check_device_holders(const std::vector<pid_t>& pids) {
  std::vector<pid_t> fresh;
  std::map<ProcessId, bool> holders;
  for (const pid_t pid : pids) {
    const auto record = probes_.describe(pid);
    if (!record) continue;
    const HostProcess process = seen_process(*record);
    const ProcessId id(pid, process.whereabouts.start_ticks);
    const auto earlier = holders_.find(id);
    holders[id] = earlier != holders_.end();
    if (earlier == holders_.end()) {
      fresh.push_back(pid);
    } else if (!earlier->second && !maps_probed_driver(pid) && probes_.describe(pid)) {
      report({.pid = pid}, process,
             "it holds NVIDIA's compute device, but has no driver with probes");
    }
  }
  holders_ = std::move(holders);
  return fresh;
}

bool HostCoverage::maps_probed_driver(pid_t pid) {
  const auto mappings = read_mappings(pid);
  return mappings && std::any_of(mappings->begin(), mappings->end(), [&](const Mapping& mapping) {
           const auto region =
               mapping.is_executable ? probes_.region_at(pid, mapping.start) : std::nullopt;
           return region && drivers_.has_probes(region->file);
         });
}

void HostCoverage::sweep() {
  std::unique_lock lock(mutex_);
  auto ended = reported_;
  lock.unlock();
  std::erase_if(
      ended, [](const auto& entry) { return is_running(entry.first.first, entry.first.second); });
  lock.lock();
  for (const auto& entry : ended) reported_.erase(entry);
}

}  // namespace cuwarden

#include "sensor/ebpf/coverage.h"

#include <thread>

#include "platform/proc.h"

namespace cuwarden {
namespace {

constexpr unsigned kMaxReportThreads = 16;
constexpr uint64_t kSweepsBetweenForgetting = 30;

}  // namespace

HostCoverage::HostCoverage(Probes& probes, MappingWatch& watch, Drivers& drivers,
                           LoadHandler& handler)
    : probes_(probes),
      watch_(watch),
      drivers_(drivers),
      handler_(handler),
      reports_(kMaxReportThreads) {}

void HostCoverage::report(const MappingEvent& event, const std::optional<HostProcess>& process,
                          std::string reason) {
  const ProcessId id(event.pid, process ? process->ref.start_ticks : 0);
  if (const std::lock_guard lock(mutex_); !reported_.emplace(id, reason).second) return;
  Gap gap{.kind = GapKind::kUncovered, .reason = std::move(reason), .path = event.path};
  if (event.pid != 0) gap.process = process ? process->process : Process{.pid = event.pid};
  reports_.post(process ? process->ref.cgroup_id : 0, [this, process, gap] {
    handler_.on_gap(process ? process->ref : ProcessRef(), gap);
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
    report(event, process, "the private load calls of this driver were not found");
  }
  std::unique_lock lock(mutex_);
  driver_users_.put(event.pid, true);
  const uint64_t* restored_at = restore_times_.find(event.pid);
  const bool is_restored = restored_at != nullptr && event.time <= *restored_at;
  if (early_ && (event.time == 0 || atomically(probes_.shared().is_muted) != 0))
    return early_->push_back({event, process, probed});
  lock.unlock();
  if (is_restored) return report_restored(event.pid, process);
  // If no probes ever came, the process had ended by then.
  const bool was_probed_in_time = probed.since < handed_over_at_ || probed.since == UINT64_MAX;
  if (event.time >= probed.since || (event.time < handed_over_at_ && was_probed_in_time)) return;
  if (event.time == 0) {
    return report(event, process,
                  "it had the driver before the probes were in place, so what it "
                  "loaded until then is not known");
  }
  const std::string_view reason = why_loads_may_be_missed(event, probed.since);
  if (!reason.empty()) report(event, process, std::string(reason));
}

std::vector<EarlyProcess> HostCoverage::take_early_processes() {
  const std::lock_guard lock(mutex_);
  return std::exchange(early_, std::nullopt).value_or(std::vector<EarlyProcess>());
}

void HostCoverage::on_restored(pid_t pid, uint64_t time,
                               const std::optional<HostProcess>& process) {
  std::unique_lock lock(mutex_);
  restore_times_.put(pid, time);
  const bool has_mapped_driver = driver_users_.find(pid) != nullptr;
  lock.unlock();
  if (has_mapped_driver || maps_probed_driver(pid)) report_restored(pid, process);
}

void HostCoverage::report_restored(pid_t pid, const std::optional<HostProcess>& process) {
  report({.pid = pid}, process,
         "it was restored from a checkpoint, so the modules that it had by then were not checked");
}

// No load succeeds before cuInit, which starts a thread and keeps it and the devices for good.
std::string_view HostCoverage::why_loads_may_be_missed(const MappingEvent& event,
                                                       uint64_t probed_since) {
  const auto starters = watch_.thread_starters(event.pid, event.time, probed_since);
  if (!starters) return "the kernel dropped events before the probes on its driver were in place";
  if (starters->size() > starters->count(event.pid))
    return "a process that it forked may have used the driver before the probes were in place";
  if (starters->contains(event.pid) && has_set_up_driver(event.pid))
    return "it set up the driver before the probes were in place, so it may have loaded code "
           "unseen";
  // Last, since a process that has ended or become another program shows none of those signs.
  if (!probes_.region_at(event.pid, event.address))
    return "it ended before the probes on its driver were in place";
  return {};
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
    const ProcessId id(pid, process.ref.start_ticks);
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
  if (++sweeps_ % kSweepsBetweenForgetting == 0) {
    driver_users_.turn_over();
    restore_times_.turn_over();
  }
  auto ended = reported_;
  lock.unlock();
  std::erase_if(
      ended, [](const auto& entry) { return is_running(entry.first.first, entry.first.second); });
  lock.lock();
  for (const auto& entry : ended) reported_.erase(entry);
}

}  // namespace cuwarden

#pragma once

#include <map>
#include <set>

#include "base/fair_queue.h"
#include "sensor/ebpf/drivers.h"
#include "sensor/ebpf/mapping_watch.h"
#include "sensor/ebpf/seen.h"
#include "sensor/load_handler.h"

namespace cuwarden {

// Decides which processes can have loaded GPU code unseen, and reports each once for each reason.
// Threads may share it.
class HostCoverage {
 public:
  HostCoverage(Probes& probes, MappingWatch& watch, Drivers& drivers, LoadHandler& handler);

  // `process` is missing if it had ended before it could be looked at.
  void report(const MappingEvent& event, const std::optional<HostProcess>& process,
              std::string reason);
  void report_opencl(const MappingEvent& event, const std::optional<HostProcess>& process);
  void on_driver_mapped(const MappingEvent& event, const std::optional<HostProcess>& process,
                        const Drivers::Probed& probed);

  std::vector<pid_t> list_device_holders();
  // Gives those that are new, whose mappings deserve a fresh look before the next call.
  std::vector<pid_t> check_device_holders(const std::vector<pid_t>& pids);
  bool maps_probed_driver(pid_t pid);
  void sweep();
  // Waits briefly for reports that are on their way.
  void finish() { reports_.wait_until_idle(std::chrono::seconds(5)); }

 private:
  using ProcessId = std::pair<pid_t, uint64_t>;

  std::string_view why_loads_may_be_missed(const MappingEvent& event, uint64_t probed_since);

  Probes& probes_;
  MappingWatch& watch_;
  Drivers& drivers_;
  LoadHandler& handler_;
  std::mutex mutex_;
  std::set<std::pair<ProcessId, std::string>> reported_;
  std::map<ProcessId, bool> holders_;  // Whether each was checked. Only for `check_device_holders`.
  bool can_list_holders_ = true;
  FairQueue reports_;
};

}  // namespace cuwarden

#pragma once

#include <map>
#include <set>

#include "base/fair_queue.h"
#include "base/generations.h"
#include "sensor/ebpf/drivers.h"
#include "sensor/ebpf/mapping_watch.h"
#include "sensor/ebpf/seen.h"
#include "sensor/load_handler.h"

namespace cuwarden {

// A process that had the driver before this agent's probes were live.
struct EarlyProcess {
  MappingEvent event;
  std::optional<HostProcess> process;
  Drivers::Probed probed;
};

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
  void on_restored(pid_t pid, uint64_t time, const std::optional<HostProcess>& process);

  // Until this is called, early processes are held back, as only the agent knows why they are
  // early.
  std::vector<EarlyProcess> take_early_processes();
  // Another agent has watched until then, and answers for all that was mapped before.
  void note_handover(uint64_t time) { handed_over_at_ = time; }

  std::vector<pid_t> list_device_holders();
  // Gives those that are new, whose mappings deserve a fresh look before the next call.
  std::vector<pid_t> check_device_holders(const std::vector<pid_t>& pids);
  bool maps_probed_driver(pid_t pid);
  void sweep();
  // Waits briefly for reports that are on their way.
  void finish() { reports_.wait_until_idle(std::chrono::seconds(5)); }

 private:
  using ProcessId = std::pair<pid_t, uint64_t>;

  void report_restored(pid_t pid, const std::optional<HostProcess>& process);
  std::string_view why_loads_may_be_missed(const MappingEvent& event, uint64_t probed_since);

  Probes& probes_;
  MappingWatch& watch_;
  Drivers& drivers_;
  LoadHandler& handler_;
  std::mutex mutex_;
  std::set<std::pair<ProcessId, std::string>> reported_;
  std::map<ProcessId, bool> holders_;  // Whether each was checked. Only for `check_device_holders`.
  bool can_list_holders_ = true;
  std::optional<std::vector<EarlyProcess>> early_ = std::vector<EarlyProcess>();
  std::atomic<uint64_t> handed_over_at_{0};
  // The news of a mapping and of a restore can come in either order, and after the process's end.
  Generations<pid_t, bool> driver_users_;
  Generations<pid_t, uint64_t> restore_times_;
  uint64_t sweeps_ = 0;
  FairQueue reports_;
};

}  // namespace cuwarden

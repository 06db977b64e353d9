#pragma once

#include <thread>

#include "sensor/ebpf/discovery.h"
#include "sensor/ebpf/intake.h"
#include "sensor/ebpf/restore_watch.h"

namespace cuwarden {

// Sees the loads of all processes in its scope, from outside them. Its threads can hang in a
// tenant's file system, so it is never destroyed: it ends with the program.
class HostSensor {
 public:
  struct Options {
    Scope scope;
    std::vector<std::string> drivers;
    uint64_t ring_size = 0;
    bool may_lack_drivers = false;  // Then one that is named may come later.
    bool is_muted = false;          // Another agent is on duty. See `take_over`.
  };

  // The probes are live when it returns. `handler` must last as long as the program.
  static Result<HostSensor*> start(const Options& options, LoadHandler& handler);
  ~HostSensor() = delete;

  // Call one of these two after the start. The first gives the processes that may have loaded code
  // before it, and the second reports them as `uncovered`.
  std::vector<HostProcess> take_early_processes();
  void report_early_processes();
  // Goes live, and then has `relieve` mute the other agent. If that succeeds, none is early.
  bool take_over(const std::function<bool()>& relieve);
  // The other side of that. The first call is quick, and the second settles what came before it.
  void mute();
  void finish_discovery();

  // Hands over what has been taken, and then nothing more.
  void stop();
  void forget_copies() { intake_.forget_copies(); }

  struct Condition {
    bool is_alive = false;  // Its threads have all come round lately.
    uint64_t waiting_bytes = 0;
    std::vector<std::string> drivers;
  };
  Condition condition();

 private:
  HostSensor(Options options, std::unique_ptr<Probes> probes, std::unique_ptr<Ring> ring,
             std::unique_ptr<MappingWatch> watch, LoadHandler& handler);

  Status begin();
  void run_maintenance();

  const Options options_;
  LoadHandler& handler_;
  std::unique_ptr<Probes> probes_;
  std::unique_ptr<MappingWatch> watch_;
  TenantFiles files_;
  CallerFiles callers_;
  HostLibraries libraries_;
  Drivers drivers_;
  HostCoverage coverage_;
  CriuMarks criu_marks_;
  RestoreWatch restores_;
  Intake intake_;
  Discovery discovery_;
  FairQueue maintenance_;
  std::atomic<bool> is_stopping_{false};
  std::array<std::atomic<uint64_t>, 3> last_rounds_{};
  std::thread intake_thread_;
};

}  // namespace cuwarden

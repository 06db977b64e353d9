#pragma once

#include "base/fair_queue.h"
#include "sensor/ebpf/delivery.h"
#include "sensor/ebpf/ring.h"

namespace cuwarden {

// Moves modules from the ring to the handler, each cgroup's in order and the cgroups in turn, and
// accounts for every one that does not get there.
class Intake {
 public:
  Intake(Probes& probes, std::unique_ptr<Ring> ring, TenantFiles& files, CallerFiles& callers,
         HostLibraries& libraries, LoadHandler& handler);

  // One thread calls this over and over. It waits for work for about a second at most.
  void step();
  // The same thread calls this once the probes are off. It waits at most `limit` for each
  // next verdict. What is not judged in time counts as lost.
  void finish(std::chrono::milliseconds limit);

  // Makes the probes copy modules again that they have copied before. Any thread may call it.
  void forget_copies() { atomically(shared_.epoch) += 1; }

 private:
  using Clock = std::chrono::steady_clock;

  // The probes count a loss at once, but the record of its process waits its turn in the ring.
  struct Loss {
    size_t account;
    uint64_t process;
    Gap gap;
    Clock::time_point report_by;
  };

  void read_records();
  void post(Capture capture);
  void settle(const cw_module_record& record, std::optional<cw_loss> loss);
  void turn_over();
  void count_losses();
  // Those whose process is known by now, and those that are due by `now` without it.
  void report_losses(Clock::time_point now);

  cw_shared& shared_;
  std::unique_ptr<Ring> ring_;
  TenantFiles& files_;
  LoadHandler& handler_;
  Assembler assembler_;
  Delivery delivery_;
  // Those that have had a module posted, which need not happen in the order of their ids.
  Generations<uint64_t, bool> met_processes_;
  std::atomic<uint64_t> unsettled_{0};
  uint64_t reported_losses_ = 0;
  std::vector<std::array<uint32_t, CW_LOSSES>> reported_by_account_;
  std::vector<Loss> unreported_;
  Clock::time_point next_report_;
  Clock::time_point next_turn_;
  // Apart from `lanes_`, so that a cgroup whose lane is stuck is still reported.
  FairQueue reports_;
  FairQueue lanes_;
};

}  // namespace cuwarden

#pragma once

#include "base/byte_budget.h"
#include "base/fair_queue.h"
#include "sensor/ebpf/assembler.h"
#include "sensor/ebpf/backlog.h"
#include "sensor/ebpf/caller_files.h"
#include "sensor/ebpf/path_load.h"
#include "sensor/ebpf/probes.h"
#include "sensor/ebpf/tenant_files.h"
#include "sensor/load_handler.h"

namespace cuwarden {

// Turns a capture into a load, with its digest, and hands that over. Threads may share it.
class Delivery {
 public:
  Delivery(Probes& probes, TenantFiles& files, CallerFiles& callers, LoadHandler& handler);

  // Starts to open the file of a path-based load, without waiting. It gives null for any other.
  std::shared_ptr<PathLoad> prepare(const Capture& capture);
  // Returns false if the module counts as lost. Its charge is refunded once the handler is done.
  bool deliver(const Capture& capture, const std::shared_ptr<PathLoad>& path);

 private:
  using Kept = std::shared_ptr<Buffer>;

  bool take_copy(const Capture& capture, LoadedModule& module);
  bool take_from_file(const Capture& capture, LoadedModule& module);
  bool take_repeat(const Capture& capture, LoadedModule& module);
  // The bytes of a module that was not copied, read at the first call and checked by their digest.
  std::function<std::optional<Bytes>()> read_again(const Capture& capture,
                                                   std::function<Result<Kept>()> read);
  bool take_path(const Capture& capture, const std::shared_ptr<PathLoad>& path, Charge& charged,
                 LoadedModule& module);
  Caller caller_of(const Capture& capture);

  template <class T>
  Result<T> without_hanging(const HostProcess& process, std::function<Result<T>()> work);

  Probes& probes_;
  TenantFiles& files_;
  CallerFiles& callers_;
  LoadHandler& handler_;
  ByteBudget whole_reads_;  // For modules that were not copied, and so take no room in the ring.
  FairQueue openers_;
  FairQueue tenant_io_;
};

}  // namespace cuwarden

#pragma once

#include <set>

#include "base/byte_budget.h"
#include "base/fair_queue.h"
#include "sensor/ebpf/assembler.h"
#include "sensor/ebpf/backlog.h"
#include "sensor/ebpf/caller_files.h"
#include "sensor/ebpf/host_libraries.h"
#include "sensor/ebpf/path_load.h"
#include "sensor/ebpf/probes.h"
#include "sensor/ebpf/tenant_files.h"
#include "sensor/load_handler.h"

namespace cuwarden {

// Turns a capture into a load, with its digest, and hands that over. Threads may share it.
class Delivery {
 public:
  Delivery(Probes& probes, TenantFiles& files, CallerFiles& callers, HostLibraries& libraries,
           LoadHandler& handler);

  // Starts, without waiting, to secure what may be gone by the module's turn: its process's mounts,
  // and the file of a path-based load. It gives null for any other load.
  std::shared_ptr<PathLoad> prepare(const Capture& capture, bool is_new_process);
  // Gives the cause if the module is lost. Its charge is refunded once the handler is done.
  std::optional<cw_loss> deliver(const Capture& capture, const std::shared_ptr<PathLoad>& path);

 private:
  using Kept = std::shared_ptr<Buffer>;

  bool take_copy(const Capture& capture, LoadedModule& module);
  bool take_digest(const Capture& capture, LoadedModule& module);
  bool take_from_file(const Capture& capture, LoadedModule& module);
  bool take_repeat(const Capture& capture, LoadedModule& module);
  // The bytes of a module that was not copied, read at the first call and checked by their digest.
  std::function<std::optional<Bytes>()> read_again(const Capture& capture, Digest digest,
                                                   std::function<Result<Kept>()> read);
  std::function<std::optional<Bytes>()> read_from_caller(const Capture& capture, Digest digest);
  bool take_path(const Capture& capture, const std::shared_ptr<PathLoad>& path, Charge& charged,
                 LoadedModule& module);
  Caller caller_of(const Capture& capture);
  ProvenanceFinder provenance_finder(const std::shared_ptr<const HostProcess>& process,
                                     FilePlace file);
  void add_provenance_of_mapping(const Capture& capture, LoadedModule& module);

  template <class T>
  Result<T> without_hanging(const HostProcess& process, std::function<Result<T>()> work);

  Probes& probes_;
  TenantFiles& files_;
  CallerFiles& callers_;
  HostLibraries& libraries_;
  LoadHandler& handler_;
  ByteBudget whole_reads_;  // For modules that were not copied, and so take no room in the ring.
  std::mutex mutex_;
  std::set<uint64_t> stalled_cgroups_;
  FairQueue openers_;
  FairQueue tenant_io_;
};

}  // namespace cuwarden

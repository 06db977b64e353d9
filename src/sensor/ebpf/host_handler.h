#pragma once

#include "model/event.h"
#include "model/process_ref.h"

namespace cuwarden {

// One module of a load.
struct HostLoad {
  Load load;  // Its module comes without bytes.
  uint64_t load_id = 0;
  Format format = Format::kOther;
  // The bytes, valid while the load is handled. Without a copy of its own, they are read from the
  // process and checked against the digest, which fails if it has ended.
  std::function<std::optional<Bytes>()> bytes;
  bool has_own_copy = false;
};

// Takes what the eBPF sensor sees. It is called from many threads, and may block: that holds up
// only the cgroup concerned.
class HostHandler {
 public:
  virtual ~HostHandler() = default;

  // It has mapped a driver, and may load and be gone in a moment.
  virtual void on_gpu_process(const ProcessRef& process) = 0;
  // Returns false if it needed bytes that could not be had. The module then counts as lost.
  virtual bool on_load(const ProcessRef& process, HostLoad load) = 0;
  virtual void on_gap(const ProcessRef* process, Gap gap) = 0;
  virtual void on_notice(Notice notice) = 0;
};

}  // namespace cuwarden

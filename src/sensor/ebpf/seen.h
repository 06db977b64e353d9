#pragma once

// The probes' records of processes and files, in the model's terms.

#include "model/process_ref.h"
#include "sensor/ebpf/records.h"

namespace cuwarden {

// Tells root folders apart: a mount's id, and an inode where it is not that mount's own root.
using RootId = std::pair<uint64_t, uint64_t>;

struct HostProcess {
  ProcessRef ref;
  Process process;
  RootId root;
  uint64_t root_start_time = 0;  // Nanoseconds since boot. About when its container started.
};

struct HostFile {
  cw_file_identity identity{};
  std::string path;  // As the process sees it. It starts with "..." if that could not be told.
  uint64_t mount = 0;
};

HostProcess seen_process(const cw_process_record& record);
HostFile seen_file(const cw_file_record& record);

}  // namespace cuwarden

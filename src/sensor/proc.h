#pragma once

// What /proc says about other processes. They can end at any moment, so all of it is optional.

#include <vector>

#include "base/file.h"
#include "model/process.h"

namespace cuwarden {

struct ProcessStatus {
  pid_t parent = 0;
  uint64_t start_ticks = 0;
  bool is_zombie = false;
  std::string name;
};

std::string proc_path(pid_t pid, std::string_view file);
std::vector<pid_t> list_processes();
std::vector<int> list_own_descriptors();
std::optional<ProcessStatus> read_status(pid_t pid);
Process describe_process(pid_t pid);

// The id that container runtimes put in the path of a cgroup, or "".
std::string container_id_in(std::string_view cgroups);

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  std::string path;  // Empty if no file backs it.
  uint64_t inode = 0;
};

// The very file that is mapped, not another that has taken its name. It is invalid if there is no
// way to reach that.
FileDescriptor open_mapped_file(pid_t pid, const Mapping& mapping);

Result<std::vector<Mapping>> read_mappings(pid_t pid);

class MemoryMap {
 public:
  explicit MemoryMap(pid_t pid) : pid_(pid) {}
  std::optional<Mapping> find(uint64_t address);

 private:
  pid_t pid_;
  FileDescriptor maps_;
};

}  // namespace cuwarden

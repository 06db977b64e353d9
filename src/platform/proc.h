#pragma once

// What /proc says about other processes. They can end at any moment, so all of it is optional.

#include <sys/socket.h>

#include <vector>

#include "base/file.h"
#include "model/process.h"

namespace cuwarden {

inline constexpr uid_t kNobody = 65534;

struct ProcessStatus {
  pid_t parent = 0;
  uint64_t start_ticks = 0;
  bool is_zombie = false;
  std::string name;
  uint64_t stack_start = 0;  // Each exec picks another. It is 0 if the process is out of reach.
};

std::string proc_path(pid_t pid, std::string_view file);
std::string own_descriptor_path(int fd);
bool is_in_first_pid_namespace();
std::vector<pid_t> list_processes();
std::vector<int> list_own_descriptors();
// Whether it shows a sign of having called cuInit: a thread of the driver's, or NVIDIA's devices.
bool has_set_up_driver(pid_t pid);
std::optional<ProcessStatus> read_status(pid_t pid);
// False once it has ended, even if another process has its pid by now.
bool is_running(pid_t pid, uint64_t start_ticks);
Process describe_process(pid_t pid);
std::optional<Time> time_of_start(uint64_t start_ticks);
// The words of a command line as the kernel holds it.
std::vector<std::string> split_command(std::string_view text);

// Who is at the other end of a Unix socket. After a failure, `errno` says why.
std::optional<ucred> peer_of(int socket);

// For exec. It points into `words`.
std::vector<char*> as_argument_list(const std::vector<std::string>& words);

// The id that container runtimes put in the path of a cgroup, or "".
std::string container_id_in(std::string_view cgroups);

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  std::string path;  // Empty if no file backs it.
  uint64_t inode = 0;
  dev_t device = 0;
  bool is_executable = false;
  uint64_t offset = 0;
  bool is_shared = false;
};

// A link to the mapped file, even if that was deleted. Only root may follow it.
std::string mapped_file_path(pid_t pid, const Mapping& mapping);

// The very file that is mapped, not another that has taken its name. It is invalid if there is no
// way to reach that.
FileDescriptor open_mapped_file(pid_t pid, const Mapping& mapping);

Result<std::vector<Mapping>> read_mappings(pid_t pid);

class MemoryMap {
 public:
  explicit MemoryMap(pid_t pid) : pid_(pid) {}
  std::optional<Mapping> find(uint64_t address);
  // Whether `find` has had to read all mappings, as it must before Linux 6.11.
  bool is_slow() const { return is_slow_; }

 private:
  pid_t pid_;
  FileDescriptor maps_;
  bool is_slow_ = false;
};

}  // namespace cuwarden

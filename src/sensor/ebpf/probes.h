#pragma once

// The narrow seam to the programs in the kernel.

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/file.h"
#include "sensor/ebpf/driver_entries.h"
#include "sensor/ebpf/records.h"
#include "sensor/ebpf/uprobes.h"

struct bpf_object;

namespace cuwarden {

// For the fields of `cw_shared`, which the probes use at the same time.
template <class T>
std::atomic_ref<T> atomically(T& field) {
  return std::atomic_ref<T>(field);
}

uint64_t nanoseconds_since_boot();
uint64_t nanoseconds_of_this_thread();

// Which processes are watched. With neither, all are.
struct Scope {
  std::string cgroup;  // A folder of cgroup v2.
  pid_t pid = 0;
};

// A file as one process has mapped it.
struct MappedRegion {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  cw_file_identity file{};
};

// Threads may share it.
class Probes {
 public:
  static Result<std::unique_ptr<Probes>> load(const Scope& scope, uint64_t ring_size);
  ~Probes();

  cw_shared& shared() { return *shared_; }
  int ring() const { return ring_; }

  // The probes report only while `shared().is_live[slot]` is set.
  Result<Attachment> attach(int file, const DriverEntries& entries, unsigned slot) const;
  // These report nothing. `mark` puts one where no program runs: into the ELF header's padding.
  Result<Attachment> attach_idle(int file, std::vector<uint64_t> offsets) const;
  Result<Attachment> mark(int file) const;

  // While the result lives, the pid of each process that CRIU restores goes into that ring.
  Result<FileDescriptor> watch_restores() const;
  int restored_pids() const { return restored_pids_; }

  // These give nothing for a process that is gone or not watched.
  std::optional<cw_process_record> describe(pid_t pid);
  std::optional<MappedRegion> region_at(pid_t pid, uint64_t address);
  bool is_unwatched(pid_t pid);

  // On overlayfs, the first gives the file in the layer, and the second the one that paths lead to.
  Result<cw_file_identity> identify(int file);
  Result<cw_file_identity> identify_place(int descriptor);
  struct FileState {
    cw_file_identity identity;
    bool is_mapped;  // By any process.
  };
  // Only for a file that probes are attached to, as nothing else keeps its inode in place.
  Result<FileState> state_of(const cw_file_identity& file);
  Result<std::vector<pid_t>> list_device_holders();

  // The wall clock can be set at any time.
  void refresh_clock();

 private:
  Probes() = default;

  Status open_programs(uint64_t ring_size);
  void find_compute_device();
  Result<cw_question> ask(pid_t pid, const cw_question& question);
  Result<cw_question> ask_about_address(pid_t pid, uint64_t address);

  bpf_object* object_ = nullptr;
  cw_shared* shared_ = nullptr;
  int ring_ = -1;
  int on_load_call_ = -1;
  int restored_pids_ = -1;
  int do_nothing_ = -1;
  int on_rename_ = -1;
  int answer_ = -1;
  int list_holders_ = -1;
  std::mutex question_mutex_;
};

}  // namespace cuwarden

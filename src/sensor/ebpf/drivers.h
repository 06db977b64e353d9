#pragma once

#include <map>

#include "model/event.h"
#include "platform/worker.h"
#include "sensor/ebpf/probes.h"

namespace cuwarden {

inline constexpr std::string_view kExamineJob = "examine";
// The worker's side of `Drivers::examine`.
Result<std::string> examine_library(Bytes file);

// The driver files that have probes, once for each real inode. Threads may share it.
class Drivers {
 public:
  struct Candidate {
    FileDescriptor file;
    cw_file_identity identity{};
    DriverEntries entries;
    std::string path;
    // Whose share of the slots it takes: a cgroup's id, or 0 for a file that the operator named.
    uint64_t owner = 0;
    FileDescriptor twin;  // The same file through the agent's own mounts, if they have it.
  };
  struct Probed {
    uint64_t since = 0;  // Nanoseconds since boot.
    bool lacks_table = false;
  };

  Drivers(Probes& probes, std::function<void(Notice)> notify);

  Status warm_up() { return examiners_.warm_up(); }
  // Has a worker read the file. It is never loaded or run.
  Result<DriverEntries> examine(const FileDescriptor& file);

  Result<Probed> probe(Candidate candidate);
  // These count as a use.
  std::optional<Probed> find(const cw_file_identity& identity);
  // For a process that has ended, where these numbers are all that is left.
  std::optional<Probed> find_by_number(dev_t device, uint64_t inode);
  // However the file has changed since.
  bool has_probes(const cw_file_identity& identity);

  // Takes the probes off files that are no longer used, or were overwritten. It gives the paths of
  // those that a process still has.
  std::vector<std::string> sweep();
  // Linux puts no probe into memory that is mapped writable, as CRIU maps what it restores. This
  // has it go through all processes again.
  void renew_probes();
  std::vector<std::string> paths();

 private:
  struct Driver {
    Candidate source;
    Probed probed;
    unsigned slot = 0;
    Attachment attachment;
    uint64_t last_used = 0;
    bool is_on_host = false;  // Then it is likely to be used again.
  };

  std::vector<std::shared_ptr<Driver>> all();
  Result<unsigned> take_slot(const Candidate& candidate);
  bool may_keep_another();
  Result<std::shared_ptr<Driver>> attach(Candidate candidate);
  bool was_overwritten(const Driver& driver, const cw_file_identity& now);
  bool sweep(const std::shared_ptr<Driver>& driver);
  void remove(Driver& driver, std::string_view reason);
  void detach(Driver& driver);

  Probes& probes_;
  std::function<void(Notice)> notify_;
  WorkerPool examiners_;
  std::mutex attach_mutex_;  // Taken before `mutex_`, where both are.
  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Driver>> by_inode_;
  std::array<bool, CW_DRIVER_SLOTS> is_slot_taken_{};
};

}  // namespace cuwarden

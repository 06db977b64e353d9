#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "base/buffer.h"
#include "base/file.h"
#include "identity/cgroup_tree.h"
#include "sensor/ebpf/seen.h"

namespace cuwarden {

// Opens files as another process sees them, also just after it has ended. A tenant's file system
// can make any of this hang. Threads may share it.
class TenantFiles {
 public:
  // Keeps the process's root folder within reach until shortly after it has ended.
  void hold_root_of(const HostProcess& process);
  // A held root stays so from the first of these calls to the second. They never wait for a sweep.
  void note_queued_load(const RootId& root);
  void note_finished_load(const RootId& root);
  // Lets go of those that were found unused at the last call too.
  void sweep();
  // It never waits, so it may be true while a sweep hangs.
  bool may_hold_any();

  // A regular file, for reading. No link leads out of the process's root folder.
  Result<FileDescriptor> open(const HostProcess& process, const std::string& path);
  Result<FileDescriptor> open_root(const HostProcess& process);

 private:
  struct Root {
    FileDescriptor folder;
    // Without this, the mounts below the folder would go with their last process.
    FileDescriptor mounts;
  };
  struct Held {
    std::shared_ptr<const Root> root;
    std::set<std::pair<pid_t, uint64_t>> users;
  };

  std::shared_ptr<const Root> root_of(const HostProcess& process);
  static std::shared_ptr<const Root> find_root(const RootId& id, const std::vector<pid_t>& pids);
  bool has_queued_loads(const RootId& root);

  const CgroupTree cgroups_;
  std::mutex mutex_;
  std::map<RootId, Held> held_;
  std::mutex queued_mutex_;
  std::map<RootId, size_t> queued_loads_;
};

// Opens for reading what an O_PATH descriptor names, if that can have no effects.
Result<FileDescriptor> reopen_regular_file(const FileDescriptor& place);

// By its path under `root`. The first gives an O_PATH descriptor.
Result<FileDescriptor> locate_under(const FileDescriptor& root, const std::string& path);
Result<FileDescriptor> open_under(const FileDescriptor& root, const std::string& path);

}  // namespace cuwarden

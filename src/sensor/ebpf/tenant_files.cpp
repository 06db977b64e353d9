#include "sensor/ebpf/tenant_files.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/module_bytes.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

// The lookup gives up if anything on the machine is renamed while it passes "..".
constexpr int kMaxOpenAttempts = 64;
constexpr size_t kMaxNeighboursTried = 64;

Error cannot_open(int number = errno) {
  return system_error(fault_text(CW_FAULT_NO_FILE), number);
}

bool is_root(const FileDescriptor& folder, const RootId& id) {
  struct statx status {};
  if (statx(folder.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID,
            &status) != 0) {
    return false;
  }
  const bool is_whole_mount = (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
  // With several file systems under overlayfs, the upper bits say which.
  return status.stx_mnt_id == id.first &&
         static_cast<uint32_t>(is_whole_mount ? 0 : status.stx_ino) ==
             static_cast<uint32_t>(id.second);
}

// These files act when they are read.
bool is_kernel_interface(uint64_t type) {
  return type == PROC_SUPER_MAGIC || type == SYSFS_MAGIC || type == DEBUGFS_MAGIC ||
         type == TRACEFS_MAGIC || type == SECURITYFS_MAGIC || type == BPF_FS_MAGIC ||
         type == CGROUP_SUPER_MAGIC || type == CGROUP2_SUPER_MAGIC || type == EFIVARFS_MAGIC;
}

}  // namespace

Result<FileDescriptor> reopen_regular_file(const FileDescriptor& place) {
  struct stat status {};
  struct statfs system {};
  if (fstat(place.get(), &status) != 0 || fstatfs(place.get(), &system) != 0) return cannot_open();
  if (!S_ISREG(status.st_mode) || is_kernel_interface(system.f_type)) {
    return Error{fault_text(CW_FAULT_NOT_REGULAR)};
  }
  FileDescriptor file(
      ::open(own_descriptor_path(place.get()).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file) return cannot_open();
  return file;
}

Result<FileDescriptor> locate_under(const FileDescriptor& root, const std::string& path) {
  const open_how how{O_PATH | O_CLOEXEC, 0, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  for (int attempt = 0; attempt < kMaxOpenAttempts; ++attempt) {
    FileDescriptor place(
        static_cast<int>(syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how)));
    if (place) return place;
    if (errno != EAGAIN) break;
  }
  return cannot_open();
}

Result<FileDescriptor> open_under(const FileDescriptor& root, const std::string& path) {
  const FileDescriptor place = TRY(locate_under(root, path));
  return reopen_regular_file(place);
}

void TenantFiles::hold_root_of(const HostProcess& process) {
  (void)root_of(process);
}

void TenantFiles::note_queued_load(const RootId& root) {
  const std::lock_guard lock(queued_mutex_);
  ++queued_loads_[root];
}

void TenantFiles::note_finished_load(const RootId& root) {
  const std::lock_guard lock(queued_mutex_);
  if (--queued_loads_[root] == 0) queued_loads_.erase(root);
}

bool TenantFiles::has_queued_loads(const RootId& root) {
  const std::lock_guard lock(queued_mutex_);
  return queued_loads_.contains(root);
}

bool TenantFiles::may_hold_any() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  return !lock || !held_.empty();
}

void TenantFiles::sweep() {
  std::vector<std::shared_ptr<const Root>> unused;  // Closed without the lock: it may unmount.
  const std::lock_guard lock(mutex_);
  for (auto entry = held_.begin(); entry != held_.end();) {
    auto& users = entry->second.users;
    if (users.empty() && !has_queued_loads(entry->first)) {
      unused.push_back(std::move(entry->second.root));
      entry = held_.erase(entry);
      continue;
    }
    std::erase_if(users, [](const auto& user) { return !is_running(user.first, user.second); });
    ++entry;
  }
}

Result<FileDescriptor> TenantFiles::open(const HostProcess& process, const std::string& path) {
  return open_under(TRY(open_root(process)), path);
}

Result<FileDescriptor> TenantFiles::open_root(const HostProcess& process) {
  const std::shared_ptr<const Root> root = root_of(process);
  if (!root) {
    return fail("the file is gone with its process and its mounts, or its root folder is on FUSE");
  }
  return locate_under(root->folder, "/");
}

std::shared_ptr<const TenantFiles::Root> TenantFiles::root_of(const HostProcess& process) {
  const ProcessRef& place = process.ref;
  const auto use = [&](std::shared_ptr<const Root> fresh) -> std::shared_ptr<const Root> {
    const std::lock_guard lock(mutex_);
    if (!fresh && !held_.contains(process.root)) return nullptr;
    Held& held = held_.try_emplace(process.root, Held{std::move(fresh)}).first->second;
    held.users.emplace(place.pid, place.start_ticks);
    return held.root;
  };
  if (auto root = use(nullptr)) return root;
  // A process of the host has the root folder of the first process, or the agent's.
  if (auto root = find_root(process.root, {place.pid, 1, getpid()})) return use(std::move(root));
  // A brief process may have ended by now, while its container goes on.
  std::vector<pid_t> others = cgroups_.processes_in(place.cgroup);
  others.resize(std::min(others.size(), kMaxNeighboursTried));
  for (const Ancestor& parent : place.parents) others.push_back(parent.pid);
  return use(find_root(process.root, others));
}

std::shared_ptr<const TenantFiles::Root> TenantFiles::find_root(const RootId& id,
                                                                const std::vector<pid_t>& pids) {
  for (const pid_t pid : pids) {
    auto folder = open_file(proc_path(pid, "root"), O_PATH);
    auto mounts = open_file(proc_path(pid, "ns/mnt"), O_RDONLY);
    if (folder && mounts && is_root(*folder, id))
      return std::make_shared<const Root>(Root{std::move(*folder), std::move(*mounts)});
  }
  return nullptr;
}

}  // namespace cuwarden

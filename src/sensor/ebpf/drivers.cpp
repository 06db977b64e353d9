#include "sensor/ebpf/drivers.h"

#include <linux/magic.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {
namespace {

constexpr std::chrono::seconds kExamineLimit(20);
constexpr uint64_t kSecond = 1'000'000'000;
// A probe keeps its file system busy, so a container's driver is let go soon.
constexpr uint64_t kIdleLife = 2 * kSecond;
constexpr uint64_t kIdleLifeOnHost = 3600 * kSecond;
constexpr size_t kMaxPerCgroup = 8;
constexpr size_t kMaxIdleOnHost = 16;

// A probe on a mount of our own does not keep anyone from unmounting theirs. The kernel makes one
// only of a mount in our namespace. A container's are copies that go with the container.
FileDescriptor private_mount_of(const FileDescriptor& file) {
  return FileDescriptor(static_cast<int>(
      syscall(SYS_open_tree, file.get(), "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH)));
}

bool move_to_own_mount(Drivers::Candidate& candidate) {
  FileDescriptor mount = private_mount_of(candidate.file);
  // A service has its own copies of the host's mounts.
  if (!mount && candidate.twin) mount = private_mount_of(candidate.twin);
  candidate.twin = {};
  auto file = mount ? reopen_regular_file(mount) : Error{};
  if (file) candidate.file = std::move(*file);
  return static_cast<bool>(file);
}

bool is_deleted(const FileDescriptor& file) {
  struct statx status {};
  return statx(file.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_NLINK, &status) != 0 ||
         status.stx_nlink == 0;
}

}  // namespace

Result<std::string> examine_library(Bytes file) {
  return std::string(bytes_of(find_driver_entries(file)));
}

Drivers::Drivers(Probes& probes, std::function<void(Notice)> notify)
    : probes_(probes),
      notify_(std::move(notify)),
      examiners_(std::string(kExamineJob), kExamineLimit) {}

Result<DriverEntries> Drivers::examine(const FileDescriptor& file) {
  const std::string reply = TRY(examiners_.ask({}, file.get()).reply);
  const auto entries = read_at<DriverEntries>(reply, 0);
  if (!entries) return fail("the worker's answer makes no sense");
  return *entries;
}

Result<Drivers::Probed> Drivers::probe(Candidate candidate) {
  // The kernel reads the file while it holds a lock that every fork on the machine needs.
  if (candidate.identity.file_system == FUSE_SUPER_MAGIC && candidate.owner != 0) {
    return fail("it is on FUSE, where a tenant could stall the machine through a probe");
  }
  const std::lock_guard attaching(attach_mutex_);
  std::unique_lock lock(mutex_);
  if (const auto found = by_inode_.find(candidate.identity.address); found != by_inode_.end()) {
    const std::shared_ptr<Driver> driver = found->second;
    if (driver->source.entries == candidate.entries) {
      driver->source.identity = candidate.identity;
      driver->last_used = nanoseconds_since_boot();
      return driver->probed;
    }
    remove(*driver, "it was overwritten");
    lock.unlock();
    detach(*driver);
  } else {
    lock.unlock();
  }
  const std::shared_ptr<Driver> driver = TRY(attach(std::move(candidate)));
  lock.lock();
  by_inode_[driver->source.identity.address] = driver;
  notify_({"driver", "probed", "its loads are checked", driver->source.path});
  return driver->probed;
}

Result<unsigned> Drivers::take_slot(const Candidate& candidate) {
  const std::lock_guard lock(mutex_);
  const size_t owned = std::count_if(by_inode_.begin(), by_inode_.end(), [&](const auto& entry) {
    return entry.second->source.owner == candidate.owner && !entry.second->is_on_host;
  });
  if (owned >= kMaxPerCgroup) {
    return fail("its cgroup has {} other drivers with probes", kMaxPerCgroup);
  }
  auto* const slot = std::find(is_slot_taken_.begin(), is_slot_taken_.end(), false);
  if (slot == is_slot_taken_.end()) return fail("{} other drivers have probes", CW_DRIVER_SLOTS);
  *slot = true;
  return slot - is_slot_taken_.begin();
}

bool Drivers::may_keep_another() {
  const std::lock_guard lock(mutex_);
  const size_t count = std::count_if(by_inode_.begin(), by_inode_.end(),
                                     [](const auto& entry) { return entry.second->is_on_host; });
  return count < kMaxIdleOnHost;
}

Result<std::shared_ptr<Drivers::Driver>> Drivers::attach(Candidate candidate) {
  auto driver = std::make_shared<Driver>();
  driver->slot = TRY(take_slot(candidate));
  const bool is_on_host = static_cast<bool>(candidate.twin);
  const bool has_own_mount = move_to_own_mount(candidate);
  atomically(probes_.shared().is_live[driver->slot]) = 1;
  auto attachment = probes_.attach(candidate.file.get(), candidate.entries, driver->slot);
  if (!attachment) {
    detach(*driver);
    return attachment.error();
  }
  driver->attachment = std::move(*attachment);
  driver->last_used = nanoseconds_since_boot();
  driver->probed = {driver->last_used, candidate.entries.lacks_table != 0};
  driver->is_on_host = candidate.owner == 0 || (is_on_host && has_own_mount && may_keep_another());
  driver->source = std::move(candidate);
  return driver;
}

std::optional<Drivers::Probed> Drivers::find(const cw_file_identity& identity) {
  const std::lock_guard lock(mutex_);
  const auto found = by_inode_.find(identity.address);
  if (found == by_inode_.end() || bytes_of(found->second->source.identity) != bytes_of(identity)) {
    return std::nullopt;
  }
  found->second->last_used = nanoseconds_since_boot();
  return found->second->probed;
}

std::optional<Drivers::Probed> Drivers::find_by_number(dev_t device, uint64_t inode) {
  const std::lock_guard lock(mutex_);
  for (const auto& [address, driver] : by_inode_) {
    const cw_file_identity& file = driver->source.identity;
    // With several file systems under overlayfs, the upper bits say which.
    if (static_cast<uint32_t>(file.number) != static_cast<uint32_t>(inode)) continue;
    // Overlayfs shows a device of its own, whose major number is 0. Inside the kernel, the minor
    // has 20 bits.
    if (major(device) != 0 && file.device != (uint64_t{major(device)} << 20 | minor(device)))
      continue;
    driver->last_used = nanoseconds_since_boot();
    return driver->probed;
  }
  return std::nullopt;
}

bool Drivers::has_probes(const cw_file_identity& identity) {
  const std::lock_guard lock(mutex_);
  return by_inode_.contains(identity.address);
}

std::vector<std::shared_ptr<Drivers::Driver>> Drivers::all() {
  std::vector<std::shared_ptr<Driver>> drivers;
  const std::lock_guard lock(mutex_);
  drivers.reserve(by_inode_.size());
  for (const auto& entry : by_inode_) drivers.push_back(entry.second);
  return drivers;
}

std::vector<std::string> Drivers::sweep() {
  std::vector<std::string> abandoned;
  for (const auto& driver : all()) {
    if (sweep(driver)) abandoned.push_back(driver->source.path);
  }
  return abandoned;
}

// Deleting or linking a file changes its time too, and its users must stay covered.
bool Drivers::was_overwritten(const Driver& driver, const cw_file_identity& now) {
  const auto opened = probes_.identify(driver.source.file.get());
  if (!opened || opened->address != now.address) return false;
  if (now.size == 0) return true;
  const auto entries = examine(driver.source.file);
  return entries && *entries != driver.source.entries;
}

bool Drivers::sweep(const std::shared_ptr<Driver>& driver) {
  std::unique_lock lock(mutex_);
  const cw_file_identity before = driver->source.identity;
  const bool is_on_host = driver->is_on_host;
  lock.unlock();
  const auto state = probes_.state_of(before);
  if (!state) return false;
  const bool is_overwritten =
      bytes_of(state->identity) != bytes_of(before) && was_overwritten(*driver, state->identity);
  const bool lingers = is_on_host && !is_deleted(driver->source.file);

  // New probes must not meet old ones that hold another file's instructions.
  const auto attaching =
      is_overwritten ? std::unique_lock(attach_mutex_) : std::unique_lock<std::mutex>();
  lock.lock();
  const auto found = by_inode_.find(before.address);
  if (found == by_inode_.end() || found->second != driver) return false;
  const uint64_t now = nanoseconds_since_boot();
  driver->source.identity = state->identity;
  if (state->is_mapped) driver->last_used = now;
  if (!is_overwritten && now - driver->last_used < (lingers ? kIdleLifeOnHost : kIdleLife))
    return false;
  remove(*driver, is_overwritten ? "it was overwritten" : "no process uses it");
  lock.unlock();
  detach(*driver);
  return state->is_mapped;
}

void Drivers::remove(Driver& driver, std::string_view reason) {
  by_inode_.erase(driver.source.identity.address);
  atomically(probes_.shared().is_live[driver.slot]) = 0;
  notify_({"driver", "released", std::string(reason), driver.source.path});
}

void Drivers::detach(Driver& driver) {
  atomically(probes_.shared().is_live[driver.slot]) = 0;
  driver.attachment.clear();
  const std::lock_guard lock(mutex_);
  is_slot_taken_.at(driver.slot) = false;
}

void Drivers::renew_probes() {
  std::vector<Result<Attachment>> spare;  // Taking them off is slow, and needs no lock.
  const std::lock_guard attaching(attach_mutex_);
  for (const auto& driver : all()) {
    const Candidate& source = driver->source;
    spare.push_back(probes_.attach_idle(source.file.get(), source.entries.distinct_offsets()));
  }
}

std::vector<std::string> Drivers::paths() {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> paths;
  paths.reserve(by_inode_.size());
  for (const auto& [address, driver] : by_inode_) paths.push_back(driver->source.path);
  return paths;
}

}  // namespace cuwarden

#include "sensor/ebpf/discovery.h"

#include "model/generator.h"
#include "platform/proc.h"
#include "sensor/ebpf/host_drivers.h"

namespace cuwarden {
namespace {

constexpr unsigned kMaxThreads = 32;
constexpr size_t kMaxWaitingPerLane = 16384;
constexpr size_t kMaxOrdinaryFiles = 8192;
constexpr uint64_t kSecond = 1'000'000'000;
constexpr std::chrono::seconds kCatchUpLimit(20);
// The loader changes the bounds of a mapping while it sets it up.
constexpr int kMaxOpenAttempts = 4;

std::string key_of(const MappingEvent& event) {
  return fmt::format("{} {} {}", event.device, event.inode, event.path);
}

// The kernel's address of an inode changes whenever it was out of the cache.
std::string key_of(cw_file_identity identity) {
  identity.address = 0;
  return std::string(bytes_of(identity));
}

// The event's path is the tenant's word, so it counts only if it leads to the same inode.
Result<FileDescriptor> open_by_path(Result<FileDescriptor> root, const MappingEvent& event) {
  FileDescriptor file = TRY(open_under(TRY(std::move(root)), event.path));
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || status.st_ino != event.inode ||
      status.st_dev != event.device) {
    return fail("it is another file");
  }
  return file;
}

}  // namespace

Discovery::Discovery(Probes& probes, MappingWatch& watch, Drivers& drivers, HostCoverage& coverage,
                     TenantFiles& files, CallerFiles& callers, CriuMarks& criu_marks,
                     LoadHandler& handler)
    : probes_(probes),
      watch_(watch),
      drivers_(drivers),
      coverage_(coverage),
      files_(files),
      callers_(callers),
      criu_marks_(criu_marks),
      handler_(handler),
      last_step_(nanoseconds_since_boot()),
      meetings_(kMaxThreads),
      lanes_(kMaxThreads) {}

void Discovery::catch_up() {
  for (const pid_t pid : list_processes()) look_at_process(pid, 0);
  wait_until_idle();
}

void Discovery::wait_until_idle() {
  lanes_.wait_until_idle(kCatchUpLimit);
}

void Discovery::step() {
  const uint64_t since = std::exchange(last_step_, nanoseconds_since_boot());
  const bool is_whole = watch_.wait(std::chrono::seconds(1),
                                    [this](MappingEvent event) { on_event(std::move(event)); });
  if ((has_dropped_.exchange(false) || !is_whole) && !dropped_since_) dropped_since_ = since;
  if (last_step_ - last_turn_ < kSecond) return;
  last_turn_ = last_step_;
  // Reading a process's mappings can hang too, and a storm of them must not cause another.
  if (dropped_since_ && meetings_.waiting_in(0) == 0) {
    meetings_.post(0, [this, time = *std::exchange(dropped_since_, std::nullopt)] {
      for (const pid_t pid : list_processes()) look_at_process(pid, time);
    });
  }
  const std::lock_guard lock(mutex_);
  briefly_ordinary_.turn_over();
}

void Discovery::look_at_process(pid_t pid, uint64_t time) {
  const auto process = probes_.describe(pid);
  auto mappings = process ? read_mappings(pid) : Error{};
  if (!mappings) return;
  for (Mapping& mapping : *mappings) {
    if (!mapping.is_executable || mapping.inode == 0) continue;
    on_event({pid, mapping.start, mapping.device, mapping.inode, std::move(mapping.path),
              time == 0 ? 0 : std::max<uint64_t>(time, process->start_time)});
  }
}

void Discovery::on_event(MappingEvent event) {
  const bool is_compiler = is_compiler_library(event.path);
  if (!is_compiler && is_ordinary(key_of(event))) return;
  const uint64_t lane = event.device;
  if (lanes_.waiting_in(lane) >= kMaxWaitingPerLane) {
    has_dropped_ = true;
    return;
  }
  lanes_.post(lane, [this, is_compiler, taken = std::move(event)] {
    if (is_compiler) note_compiler(taken);
    look_at(taken);
  });
}

void Discovery::note_compiler(const MappingEvent& event) {
  const auto region = probes_.region_at(event.pid, event.address);
  const auto record = region ? probes_.describe(event.pid) : std::nullopt;
  if (record) callers_.note_library(seen_process(*record), {region->file, event.path});
}

void Discovery::look_at(const MappingEvent& event) {
  if (is_ordinary(key_of(event))) return;
  if (CriuMarks::is_named_like_criu(event.path)) {
    if (const auto file = open_by_path(open_host_root(), event)) criu_marks_.mark(*file);
  }
  const auto region = probes_.region_at(event.pid, event.address);
  if (!region) return look_at_ended(event);
  if (is_ordinary(key_of(region->file))) {
    // The address may hold another file by now.
    if (region->file.number == event.inode) skip_like_events(event, region->file);
    return;
  }
  if (const auto probed = drivers_.find(region->file)) {
    return coverage_.on_driver_mapped(event, meet(event.pid), *probed);
  }
  // First, because a process that does not wait for the probes is the one to be named.
  const auto record = probes_.describe(event.pid);
  Result<FileDescriptor> file = open_mapped(event, *region);
  if (!record || (!file && !probes_.region_at(event.pid, event.address)))
    return look_at_ended(event);
  examine(event, seen_process(*record), std::move(file), region->file);
}

void Discovery::look_at_ended(const MappingEvent& event) {
  const auto record = probes_.describe(event.pid);
  const auto process = record ? std::optional(seen_process(*record)) : std::nullopt;
  if (!process && (!watch_.is_exact() || probes_.is_unwatched(event.pid))) return;
  if (auto file = open_by_path(open_host_root(), event)) {
    if (const auto identity = probes_.identify(file->get())) {
      if (is_ordinary(key_of(*identity))) return skip_like_events(event, *identity);
      if (const auto probed = drivers_.find(*identity)) {
        return coverage_.on_driver_mapped(event, process, *probed);
      }
      return examine(event, process, std::move(file), *identity);
    }
  }
  const LibraryKind kind = kind_by_name(event.path);
  if (kind == LibraryKind::kOpenCl) coverage_.report_opencl(event, process);
  if (kind != LibraryKind::kDriver) return;
  const auto probed = drivers_.find_by_number(event.device, event.inode);
  coverage_.on_driver_mapped(event, std::nullopt, probed.value_or(Drivers::Probed{UINT64_MAX}));
}

Result<FileDescriptor> Discovery::open_mapped(const MappingEvent& event,
                                              const MappedRegion& region) {
  std::optional<MappedRegion> bounds = region;
  Result<FileDescriptor> place = Error{};
  for (int attempt = 0; attempt < kMaxOpenAttempts && bounds && !place; ++attempt) {
    place = open_file(mapped_file_path(event.pid, {bounds->start, bounds->end}), O_PATH);
    if (!place) bounds = probes_.region_at(event.pid, event.address);
  }
  FileDescriptor file = TRY(reopen_regular_file(TRY(std::move(place))));
  // On overlayfs, the same link opens a new file once the old one was written to.
  if (TRY(probes_.identify(file.get())).address != region.file.address) {
    return fail("it was replaced after it was mapped");
  }
  return file;
}

void Discovery::examine(const MappingEvent& event, const std::optional<HostProcess>& process,
                        Result<FileDescriptor> file, const cw_file_identity& identity) {
  const Result<DriverEntries> entries = file ? drivers_.examine(*file) : file.error();
  const LibraryKind named = kind_by_name(event.path);
  const LibraryKind kind = entries && named != LibraryKind::kOpenCl ? entries->kind : named;
  if (kind == LibraryKind::kOpenCl) return coverage_.report_opencl(event, process);
  if (kind == LibraryKind::kOther) {
    // If one that could not be read was a driver after all, its use of the device will tell.
    return mark_ordinary(key_of(identity), !entries || identity.is_in_image != 0);
  }
  meet(event.pid);
  const uint64_t owner = process ? process->ref.cgroup_id : UINT64_MAX;
  auto twin = open_by_path(open_file("/", O_PATH), event);
  const auto twins_identity = twin ? probes_.identify(twin->get()) : twin.error();
  const bool has_twin = twins_identity && twins_identity->address == identity.address;
  const Result<Drivers::Probed> probed =
      entries ? drivers_.probe({std::move(*file), identity, *entries, event.path, owner,
                                has_twin ? std::move(*twin) : FileDescriptor()})
              : entries.error();
  if (!probed) {
    return coverage_.report(event, process,
                            "its driver cannot be probed: " + probed.error().message);
  }
  coverage_.on_driver_mapped(event, process, *probed);
}

// What is needed later, and goes with the process or its container, is taken now.
std::optional<HostProcess> Discovery::meet(pid_t pid) {
  const auto record = probes_.describe(pid);
  if (!record) return std::nullopt;
  HostProcess process = seen_process(*record);
  meetings_.post(process.ref.cgroup_id, [this, process] { files_.hold_root_of(process); });
  // In a lane of its own, since the handler may wait.
  meetings_.post(~process.ref.cgroup_id, [this, process] { handler_.on_gpu_process(process.ref); });
  return process;
}

bool Discovery::is_ordinary(const std::string& key) {
  const std::lock_guard lock(mutex_);
  return briefly_ordinary_.find(key) != nullptr || ordinary_.find(key) != nullptr;
}

// Events cannot tell apart two images that are mounted in turn.
void Discovery::skip_like_events(const MappingEvent& event, const cw_file_identity& file) {
  if (file.is_in_image == 0) mark_ordinary(key_of(event), true);
}

void Discovery::mark_ordinary(const std::string& key, bool briefly) {
  const std::lock_guard lock(mutex_);
  auto& table = briefly ? briefly_ordinary_ : ordinary_;
  if (table.young_count() >= kMaxOrdinaryFiles) table.turn_over();
  table.put(key, true);
}

}  // namespace cuwarden

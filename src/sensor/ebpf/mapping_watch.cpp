#include "sensor/ebpf/mapping_watch.h"

#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <climits>
#include <thread>

#include "platform/processor.h"

namespace cuwarden {
namespace {

// About 500 mappings for each CPU. An overflow costs only a look at all processes.
constexpr size_t kDataSize = 16 * kPageSize;
// Mappings come in bursts, and a process pays for each one that has to wake us.
constexpr std::chrono::milliseconds kPauseInBurst(2);

// PERF_RECORD_MMAP2. The path follows, and then the time.
struct MappingRecord {
  perf_event_header header;
  uint32_t pid, tid;
  uint64_t address, size, offset;
  uint32_t major, minor;
  uint64_t inode, generation;
  uint32_t protection, flags;
};

// PERF_RECORD_FORK, which comes with the mappings unasked.
struct ForkRecord {
  perf_event_header header;
  pid_t pid, parent;
  pid_t thread, parent_thread;
  uint64_t time;
};

std::optional<MappingEvent> parse_mapping(Bytes record) {
  const auto mapping = read_at<MappingRecord>(record, 0);
  if (!mapping || mapping->inode == 0 || mapping->pid == 0) return std::nullopt;
  return MappingEvent{static_cast<pid_t>(mapping->pid),
                      mapping->address,
                      makedev(mapping->major, mapping->minor),
                      mapping->inode,
                      std::string(up_to_nul(record.substr(sizeof *mapping))),
                      read_at<uint64_t>(record, record.size() - sizeof(uint64_t)).value_or(0)};
}

}  // namespace

Result<std::unique_ptr<MappingWatch>> MappingWatch::open(const Scope& scope) {
  std::unique_ptr<MappingWatch> watch(new MappingWatch);
  if (!scope.cgroup.empty()) {
    const FileDescriptor cgroup = TRY(open_file(scope.cgroup, O_RDONLY | O_DIRECTORY));
    if (watch->open_buffers(cgroup.get())) return watch;
    // The perf_event controller is bound to cgroup v1.
    watch->close_buffers();
    watch->is_exact_ = false;
  }
  TRY(watch->open_buffers(-1));
  return watch;
}

MappingWatch::~MappingWatch() {
  close_buffers();
}

Status MappingWatch::open_buffers(int cgroup) {
  perf_event_attr wanted{};
  wanted.size = sizeof wanted;
  wanted.type = PERF_TYPE_SOFTWARE;
  wanted.config = PERF_COUNT_SW_DUMMY;
  wanted.mmap = wanted.mmap2 = 1;
  wanted.sample_id_all = 1;
  wanted.sample_type = PERF_SAMPLE_TIME;
  wanted.use_clockid = 1;
  wanted.clockid = CLOCK_BOOTTIME;
  wanted.watermark = 1;
  wanted.wakeup_watermark = 1;
  const unsigned long flags = PERF_FLAG_FD_CLOEXEC | (cgroup >= 0 ? PERF_FLAG_PID_CGROUP : 0);
  for (int cpu = 0; cpu < libbpf_num_possible_cpus(); ++cpu) {
    FileDescriptor event(
        static_cast<int>(syscall(SYS_perf_event_open, &wanted, cgroup, cpu, -1, flags)));
    if (!event && errno == ENODEV) continue;  // It is offline.
    void* memory = event ? mmap(nullptr, kPageSize + kDataSize, PROT_READ | PROT_WRITE, MAP_SHARED,
                                event.get(), 0)
                         : MAP_FAILED;
    if (!event && (errno == ENOSYS || errno == EPERM)) {
      return fail("perf_event_open is refused: {}; in a container, add the capability PERFMON",
                  error_text(errno));
    }
    if (memory == MAP_FAILED) return system_error("cannot watch what processes map");
    waits_.push_back({event.get(), POLLIN, 0});
    buffers_.push_back({std::move(event), static_cast<char*>(memory)});
  }
  if (buffers_.empty()) return fail("cannot watch what processes map: no CPU is listed in /sys");
  return Ok{};
}

void MappingWatch::close_buffers() {
  for (const CpuBuffer& buffer : buffers_) munmap(buffer.memory, kPageSize + kDataSize);
  buffers_.clear();
  waits_.clear();
}

bool MappingWatch::wait(std::chrono::milliseconds limit,
                        const std::function<void(MappingEvent)>& visit) {
  if (is_in_burst_) std::this_thread::sleep_for(kPauseInBurst);
  is_in_burst_ = poll(waits_.data(), waits_.size(), static_cast<int>(limit.count())) > 0;
  std::unique_lock lock(mutex_);
  drain_all();
  std::vector<MappingEvent> events = std::exchange(drained_, {});
  const bool is_whole = std::exchange(is_whole_, true);
  lock.unlock();
  for (MappingEvent& event : events) visit(std::move(event));
  return is_whole;
}

std::optional<std::set<pid_t>> MappingWatch::thread_starters(pid_t pid, uint64_t from,
                                                             uint64_t to) {
  const std::lock_guard lock(mutex_);
  drain_all();
  return forks_.thread_starters(pid, from, to);
}

void MappingWatch::drain_all() {
  for (const CpuBuffer& buffer : buffers_) {
    if (drain(buffer.memory)) continue;
    is_whole_ = false;
    forks_.forget_before(nanoseconds_since_boot());
  }
}

// Returns false if events were dropped.
bool MappingWatch::drain(char* memory) {
  auto& control = *reinterpret_cast<perf_event_mmap_page*>(memory);
  const uint64_t head = __atomic_load_n(&control.data_head, __ATOMIC_ACQUIRE);
  const uint64_t size = head - control.data_tail;
  if (size == 0) return true;
  const Bytes data(memory + kPageSize, kDataSize);
  std::string records(data.substr(control.data_tail % kDataSize, size));
  records += data.substr(0, size - records.size());
  __atomic_store_n(&control.data_tail, head, __ATOMIC_RELEASE);
  // The kernel says that it dropped some only with the next event, which may be long in coming.
  bool is_whole = size + PATH_MAX + 2 * sizeof(MappingRecord) < kDataSize;
  for (Bytes rest = records; const auto header = read_at<perf_event_header>(rest, 0);) {
    if (header->size < sizeof *header || header->size > rest.size()) return false;
    if (header->type == PERF_RECORD_LOST) is_whole = false;
    if (header->type == PERF_RECORD_MMAP2) {
      if (auto event = parse_mapping(rest.substr(0, header->size)))
        drained_.push_back(std::move(*event));
    }
    if (const auto fork = read_at<ForkRecord>(rest, 0); fork && header->type == PERF_RECORD_FORK)
      forks_.add(fork->parent, fork->pid, fork->time);
    rest.remove_prefix(header->size);
  }
  return is_whole;
}

}  // namespace cuwarden

#include "sensor/ebpf/probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <elf.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <thread>

#include <bit>

#include "base/text.h"
#include "platform/proc.h"
#include "sensor/ebpf/probe_image.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxAnswerSize = 16 << 20;
// A process holds the lock of its mappings for much of the time while it opens libraries.
constexpr int kMaxLookupAttempts = 2000;
constexpr std::chrono::microseconds kLookupPause(200);

uint64_t nanoseconds_of(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

Result<uint64_t> id_of_cgroup(const std::string& folder) {
  struct statfs system {};
  struct stat status {};
  if (statfs(folder.c_str(), &system) != 0 || stat(folder.c_str(), &status) != 0) {
    return system_error(folder);
  }
  if (system.f_type != CGROUP2_SUPER_MAGIC || !S_ISDIR(status.st_mode)) {
    return fail("{}: is not a folder of cgroup v2; `findmnt -t cgroup2` shows where those are",
                folder);
  }
  return status.st_ino;
}

uint64_t cookie_for(const DriverEntries& entries, size_t api, unsigned slot) {
  const LoadCall& call = kLoadCalls.at(api);
  cw_cookie cookie{};
  cookie.slot = slot;
  cookie.api = api;
  cookie.takes_path = call.input == LoadInput::kPathSecond ? 1 : 0;
  cookie.input_is_first = call.input == LoadInput::kModuleFirst ? 1 : 0;
  if (call.table == kInnerTable) {
    const uint64_t own = entries.offsets.at(api) / CW_CODE_UNIT;
    cookie.code_before = own - entries.code_start / CW_CODE_UNIT;
    cookie.code_after = (entries.code_end + CW_CODE_UNIT - 1) / CW_CODE_UNIT - own;
  }
  return std::bit_cast<uint64_t>(cookie);
}

// Runs a program over all tasks, or over the threads of one process, and gives what it wrote.
Result<std::string> iterate(int program, pid_t pid) {
  bpf_iter_link_info only{};
  only.task.pid = pid;
  bpf_link_create_opts options{};
  options.sz = sizeof options;
  options.iter_info = &only;
  options.iter_info_len = sizeof only;
  const FileDescriptor link(bpf_link_create(program, 0, BPF_TRACE_ITER, &options));
  const FileDescriptor output(link ? bpf_iter_create(link.get()) : -1);
  if (!output) return system_error("cannot ask the kernel about processes");
  std::string written;
  for (std::array<char, 4096> part;;) {
    const ssize_t count = read(output.get(), part.data(), part.size());
    if (count == 0) return written;
    // The kernel takes a break after each million objects.
    if (count < 0 && errno != EAGAIN && errno != EINTR)
      return system_error("cannot list processes");
    if (count > 0) written.append(part.data(), count);
  }
}

}  // namespace

uint64_t nanoseconds_since_boot() {
  return nanoseconds_of(CLOCK_BOOTTIME);
}

uint64_t nanoseconds_of_this_thread() {
  return nanoseconds_of(CLOCK_THREAD_CPUTIME_ID);
}

Result<std::unique_ptr<Probes>> Probes::load(const Scope& scope, uint64_t ring_size) {
  const uint64_t cgroup = scope.cgroup.empty() ? 0 : TRY(id_of_cgroup(scope.cgroup));
  std::unique_ptr<Probes> probes(new Probes);
  TRY(probes->open_programs(ring_size));
  cw_shared& shared = probes->shared();
  shared.capacity = ring_size;
  shared.watched_cgroup = cgroup;
  shared.watched_pid = scope.pid;
  probes->refresh_clock();
  if (TRY(probes->ask(getpid(), {})).lookup != CW_LOOKUP_FOUND) {
    return fail("the probes cannot find the agent's own process");
  }
  return probes;
}

Probes::~Probes() {
  if (shared_ != nullptr) munmap(shared_, sizeof(cw_shared));
  bpf_object__close(object_);
}

Status Probes::open_programs(uint64_t ring_size) {
  if (getenv("CUWARDEN_BPF_LOG") == nullptr) libbpf_set_print(nullptr);
  object_ = bpf_object__open_mem(probe_image().data(), probe_image().size(), nullptr);
  if (object_ == nullptr) return system_error("cannot open the probes");
  if (has_multi_links()) {
    for (const char* name : {"on_load_call", "do_nothing"}) {
      bpf_program__set_expected_attach_type(bpf_object__find_program_by_name(object_, name),
                                            static_cast<bpf_attach_type>(kMultiLinkAttachType));
    }
  }
  bpf_map* ring = bpf_object__find_map_by_name(object_, "ring");
  if (bpf_map__set_max_entries(ring, ring_size) != 0 || bpf_object__load(object_) != 0) {
    return fail("the kernel refused the probes: {}; `cuwarden doctor` says what is missing",
                error_text(errno));
  }
  const auto program = [this](const char* name) {
    return bpf_program__fd(bpf_object__find_program_by_name(object_, name));
  };
  ring_ = bpf_map__fd(ring);
  on_load_call_ = program("on_load_call");
  restored_pids_ = bpf_object__find_map_fd_by_name(object_, "restored_pids");
  do_nothing_ = program("do_nothing");
  on_rename_ = program("on_rename");
  answer_ = program("answer");
  list_holders_ = program("list_holders");
  void* variables = mmap(nullptr, sizeof(cw_shared), PROT_READ | PROT_WRITE, MAP_SHARED,
                         bpf_object__find_map_fd_by_name(object_, ".bss"), 0);
  if (variables == MAP_FAILED) return system_error("cannot map the probes' variables");
  shared_ = static_cast<cw_shared*>(variables);
  return Ok{};
}

Result<Attachment> Probes::attach(int file, const DriverEntries& entries, unsigned slot) const {
  Uprobes wanted{own_descriptor_path(file)};
  for (size_t api = 0; api < entries.offsets.size(); ++api) {
    const uint64_t offset = entries.offsets.at(api);
    if (offset == 0 || std::count(wanted.offsets.begin(), wanted.offsets.end(), offset) != 0)
      continue;
    wanted.offsets.push_back(offset);
    wanted.cookies.push_back(cookie_for(entries, api, slot));
  }
  return attach_uprobes(on_load_call_, wanted);
}

Result<Attachment> Probes::attach_idle(int file, std::vector<uint64_t> offsets) const {
  std::vector<uint64_t> cookies(offsets.size());
  return attach_uprobes(do_nothing_, {own_descriptor_path(file), std::move(offsets), cookies});
}

Result<Attachment> Probes::mark(int file) const {
  return attach_idle(file, {EI_PAD});
}

Result<FileDescriptor> Probes::watch_restores() const {
  FileDescriptor link(bpf_raw_tracepoint_open("task_rename", on_rename_));
  if (!link) return system_error("the kernel refused the tracepoint task_rename");
  return link;
}

Result<cw_question> Probes::ask(pid_t pid, const cw_question& question) {
  const std::lock_guard lock(question_mutex_);
  shared_->question = question;
  if (pid > 0) TRY(iterate(answer_, pid));
  return shared_->question;
}

Result<cw_question> Probes::ask_about_address(pid_t pid, uint64_t address) {
  for (int attempt = 0; attempt < kMaxLookupAttempts; ++attempt) {
    const cw_question answer = TRY(ask(pid, {.address = address}));
    if (answer.lookup != CW_LOOKUP_BUSY) return answer;
    std::this_thread::sleep_for(kLookupPause);
  }
  return fail("the mappings of process {} stay locked", pid);
}

std::optional<cw_process_record> Probes::describe(pid_t pid) {
  const auto answer = ask(pid, {.wants_process = 1});
  if (!answer || answer->is_watched == 0) return std::nullopt;
  return answer->process;
}

bool Probes::is_unwatched(pid_t pid) {
  const auto answer = ask(pid, {});
  return answer && answer->lookup == CW_LOOKUP_FOUND && answer->is_watched == 0;
}

std::optional<MappedRegion> Probes::region_at(pid_t pid, uint64_t address) {
  const auto answer = ask_about_address(pid, address);
  if (!answer || answer->lookup != CW_LOOKUP_FOUND || answer->is_watched == 0) return std::nullopt;
  return MappedRegion{answer->start, answer->end, answer->offset, answer->file};
}

// Only a mapping shows which file lies behind one on overlayfs.
Result<cw_file_identity> Probes::identify(int file) {
  void* page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file, 0);
  if (page == MAP_FAILED) return system_error("cannot map it");
  const auto answer = ask_about_address(getpid(), reinterpret_cast<uintptr_t>(page));
  munmap(page, 1);
  if (!answer) return answer.error();
  if (answer->lookup != CW_LOOKUP_FOUND) return fail("the kernel does not say which file it is");
  return answer->file;
}

Result<cw_file_identity> Probes::identify_place(int descriptor) {
  return TRY(ask(getpid(), {.descriptor = descriptor + uint64_t{1}})).file;
}

Result<Probes::FileState> Probes::state_of(const cw_file_identity& file) {
  const cw_question answer = TRY(ask(getpid(), {.inode_address = file.address}));
  return FileState{answer.file, answer.is_mapped != 0};
}

Result<std::vector<pid_t>> Probes::list_device_holders() {
  // The driver's kernel module can come late.
  if (atomically(shared_->compute_major) == 0) find_compute_device();
  const std::string records = TRY(iterate(list_holders_, 0));
  std::vector<pid_t> holders;
  for_each_record<cw_device_holder>(records, [&](const cw_device_holder& holder) {
    const auto pid = static_cast<pid_t>(holder.pid);
    if (holders.empty() || holders.back() != pid) holders.push_back(pid);
  });
  return holders;
}

void Probes::refresh_clock() {
  atomically(shared_->boot_time) = nanoseconds_of(CLOCK_REALTIME) - nanoseconds_since_boot();
}

void Probes::find_compute_device() {
  const auto devices = read_file("/proc/devices", kMaxAnswerSize);
  const auto words = split(devices ? *devices : std::string_view(), " \n");
  const auto name = std::find(words.begin(), words.end(), "nvidia-uvm");
  const bool is_listed = name != words.end() && name != words.begin();
  atomically(shared_->compute_major) = is_listed ? parse_number<uint64_t>(name[-1]).value_or(0) : 0;
}

}  // namespace cuwarden

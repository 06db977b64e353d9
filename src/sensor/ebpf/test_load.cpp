#include "sensor/ebpf/test_load.h"

#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/atomic_file.h"
#include "platform/proc.h"
#include "sensor/ebpf/drivers.h"
#include "sensor/ebpf/path_load.h"

#include "platform/processor.h"

namespace cuwarden {
namespace {

constexpr size_t kCallByPath = 0;      // cuModuleLoad
constexpr size_t kCallFromMemory = 1;  // cuModuleLoadData
constexpr uint64_t kRingSize = 1 << 20;
constexpr unsigned kLimitSeconds = 5;

using LoadFunction = int (*)(void*, const void*);

[[gnu::noinline]] int stand_in(void* handle, const void* module) {
  asm volatile("" : : "r"(handle), "r"(module));
  return 0;
}

Result<DriverEntries> entries_of_stand_in(size_t api) {
  const auto address = reinterpret_cast<uintptr_t>(&stand_in);
  for (const Mapping& mapping : TRY(read_mappings(getpid()))) {
    if (address < mapping.start || address >= mapping.end) continue;
    DriverEntries entries;
    entries.offsets.at(api) = mapping.offset + address - mapping.start;
    return entries;
  }
  return fail("cannot find this program's own code");
}

void leave(int /*signal*/) {
  syscall(SYS_exit, 0);
}

// A static program cannot open a library, and need not: the probe is on its first instructions. So
// the child enters the bare page, where it can do nothing but fault.
[[noreturn]] void call_in_child(int file, uint64_t offset, const std::string& module) {
  char* page = static_cast<char*>(mmap(nullptr, kPageSize, PROT_READ | PROT_EXEC, MAP_PRIVATE, file,
                                       static_cast<off_t>(offset / kPageSize * kPageSize)));
  for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) (void)signal(number, leave);
  (void)raise(SIGSTOP);
  alarm(kLimitSeconds);
  void* handle = nullptr;
  if (page != MAP_FAILED && close_range(0, ~0U, 0) == 0) {
    // It is refused under another filter, as in a container.
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    reinterpret_cast<LoadFunction>(page + offset % kPageSize)(&handle, module.c_str());
  }
  leave(0);
  __builtin_unreachable();
}

Result<std::string> make_module() {
  return ".version 8.0\n// " + TRY(random_hex(4096));
}

Status check_bytes(const Digest& seen, const std::string& module) {
  if (seen == sha256(module)) return Ok{};
  return fail("the probes saw the load, but gave the wrong bytes");
}

}  // namespace

Result<TestLoads> TestLoads::prepare() {
  TestLoads loads;
  loads.probes_ = TRY(Probes::load({.pid = -1}, kRingSize));
  loads.ring_ = TRY(Ring::open(*loads.probes_));
  return loads;
}

Result<Capture> TestLoads::capture_call(const FileDescriptor* driver, size_t api,
                                        const std::string& input) {
  const FileDescriptor program = TRY(open_regular_file("/proc/self/exe"));
  const FileDescriptor& file = driver != nullptr ? *driver : program;
  const DriverEntries entries =
      TRY(driver == nullptr ? entries_of_stand_in(api) : Drivers(*probes_, {}).examine(file));
  if (entries.offsets.at(api) == 0) return fail("it is not NVIDIA's driver library");
  if (entries.lacks_table != 0) return fail("its private load calls were not found");
  const Attachment attachment = TRY(probes_->attach(file.get(), entries, 0));
  cw_shared& shared = probes_->shared();
  shared.is_live[0] = 1;
  ++shared.epoch;

  const pid_t child = fork();
  if (child < 0) return system_error("cannot start the test load");
  if (child == 0) call_in_child(file.get(), entries.offsets.at(api), input);
  waitpid(child, nullptr, WUNTRACED);
  shared.watched_pid = child;
  kill(child, SIGCONT);
  waitpid(child, nullptr, 0);

  std::vector<Capture> captures;
  Assembler assembler({[&](Capture capture) { captures.push_back(std::move(capture)); },
                       [](const auto&) {}, [](uint16_t, uint64_t) {}});
  while (const auto record = ring_->next()) assembler.take(*record);
  if (captures.size() != 1 || !captures.front().copy)
    return fail("the probes did not see the load");
  if (captures.front().process->process.pid != child)
    return fail("the probes saw the load, but gave the wrong process");
  return std::move(captures.front());
}

Status TestLoads::prove_from_memory(const FileDescriptor* driver) {
  const std::string module = TRY(make_module());
  return check_bytes(TRY(TRY(capture_call(driver, kCallFromMemory, module)).copy->digest()),
                     module);
}

Status TestLoads::prove_by_path(const std::string& folder) {
  const std::string module = TRY(make_module());
  const std::string path = folder + "/module.ptx";
  TRY(write_atomically(path, module));
  TenantFiles files;
  PathLoad load(TRY(capture_call(nullptr, kCallByPath, path)), *probes_, files);
  return check_bytes(sha256(TRY(load.read())->bytes()), module);
}

}  // namespace cuwarden

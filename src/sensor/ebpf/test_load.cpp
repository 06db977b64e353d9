#include "sensor/ebpf/test_load.h"

#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "platform/proc.h"
#include "sensor/ebpf/assembler.h"
#include "sensor/ebpf/drivers.h"
#include "sensor/ebpf/ring.h"

#include "platform/processor.h"

namespace cuwarden {
namespace {

constexpr size_t kApi = 1;  // cuModuleLoadData
constexpr uint64_t kRingSize = 1 << 20;
constexpr unsigned kLimitSeconds = 5;

using LoadFunction = int (*)(void*, const void*);

[[gnu::noinline]] int stand_in(void* handle, const void* module) {
  asm volatile("" : : "r"(handle), "r"(module));
  return 0;
}

Result<DriverEntries> entries_of_stand_in() {
  const auto address = reinterpret_cast<uintptr_t>(&stand_in);
  for (const Mapping& mapping : TRY(read_mappings(getpid()))) {
    if (address < mapping.start || address >= mapping.end) continue;
    DriverEntries entries;
    entries.offsets[kApi] = mapping.offset + address - mapping.start;
    return entries;
  }
  return fail("cannot find this program's own code");
}

void leave(int /*signal*/) {
  syscall(SYS_exit, 0);
}

// A static program cannot open a library, and need not: the probe is on the first instruction. So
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

Status check_arrival(Ring& ring, pid_t child, const std::string& module) {
  std::vector<Capture> captures;
  Assembler assembler({[&](Capture capture) { captures.push_back(std::move(capture)); },
                       [](const auto&) {}, [](uint16_t, uint64_t) {}});
  while (const auto record = ring.next()) assembler.take(*record);
  if (captures.size() != 1 || !captures.front().copy)
    return fail("the probes did not see the load");
  if (captures.front().process->process.pid != child ||
      TRY(captures.front().copy->digest()) != sha256(module)) {
    return fail("the probes saw the load, but gave the wrong bytes or the wrong process");
  }
  return Ok{};
}

}  // namespace

Status prove_with_test_load(const FileDescriptor* driver) {
  const auto probes = TRY(Probes::load({.pid = -1}, kRingSize));
  const auto ring = TRY(Ring::open(*probes));
  const FileDescriptor program = TRY(open_regular_file("/proc/self/exe"));
  const FileDescriptor& file = driver != nullptr ? *driver : program;
  const DriverEntries entries =
      TRY(driver == nullptr ? entries_of_stand_in() : Drivers(*probes, {}).examine(file));
  if (entries.offsets[kApi] == 0) return fail("it is not NVIDIA's driver library");
  if (entries.lacks_table != 0) return fail("its private load calls were not found");
  const Attachment attachment = TRY(probes->attach(file.get(), entries, 0));
  probes->shared().is_live[0] = 1;

  const std::string module = ".version 8.0\n// " + TRY(random_hex(4096));
  const pid_t child = fork();
  if (child < 0) return system_error("cannot start the test load");
  if (child == 0) call_in_child(file.get(), entries.offsets[kApi], module);
  waitpid(child, nullptr, WUNTRACED);
  probes->shared().watched_pid = child;
  kill(child, SIGCONT);
  waitpid(child, nullptr, 0);
  return check_arrival(*ring, child, module);
}

}  // namespace cuwarden

#include <grp.h>
#include <linux/capability.h>
#include <malloc.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "platform/proc.h"
#include "platform/worker.h"

namespace cuwarden {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kIsSanitized = true;  // Sanitizers need system calls and address space of their own.
#else
constexpr bool kIsSanitized = false;
#endif

// Room for a module and one unpacked image, both at their limits.
constexpr rlim_t kMemoryLimit = 2560ULL << 20;

Status drop_privileges() {
  // If memory runs out, the kernel should take this process, and neither the agent nor a job.
  if (const auto score = open_file("/proc/self/oom_score_adj", O_WRONLY)) {
    (void)write_all(score->get(), "1000");
  }
  // Without the right to change users, the capabilities and the filter still confine it.
  if (setgroups(0, nullptr) == 0 && setresgid(kNobody, kNobody, kNobody) == 0 &&
      setresuid(kNobody, kNobody, kNobody) != 0 && errno != EPERM) {
    return system_error("setresuid");
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  const std::array<__user_cap_data_struct, 2> none{};
  if (syscall(SYS_capset, &header, none.data()) != 0) return system_error("capset");
  if (prctl(PR_SET_DUMPABLE, 0) != 0) return system_error("prctl");
  return Ok{};
}

Status filter_system_calls() {
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_KILL_PROCESS),
                                                      seccomp_release);
  int error = filter ? 0 : -ENOMEM;
  for (const int call : {SYS_recvmsg, SYS_write, SYS_lseek, SYS_close, SYS_brk, SYS_munmap,
                         SYS_mremap, SYS_madvise, SYS_futex, SYS_exit_group, SYS_restart_syscall}) {
    if (error == 0) error = seccomp_rule_add(filter.get(), SCMP_ACT_ALLOW, call, 0);
  }
  const scmp_arg_cmp not_executable{2, SCMP_CMP_MASKED_EQ, PROT_EXEC, 0};
  if (error == 0) {
    error = seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, SYS_mmap, 1, &not_executable);
  }
  // The C library looks at a setting or two in /proc, and does without.
  if (error == 0) error = seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(EACCES), SYS_openat, 0);
  if (error == 0) error = seccomp_load(filter.get());
  if (error != 0) return system_error("seccomp", -error);
  return Ok{};
}

Status confine() {
  prctl(PR_SET_NAME, "cuwarden-worker");
  TRY(drop_privileges());
  if (kIsSanitized) return Ok{};
  if (close_range(STDOUT_FILENO, ~0U, 0) != 0) return system_error("close_range");
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_max, kMemoryLimit);
  if (setrlimit(RLIMIT_DATA, &limit) != 0) return system_error("setrlimit");
  return filter_system_calls();
}

bool receive(void* into, size_t size, FileDescriptor& file) {
  for (size_t done = 0; done < size;) {
    iovec space{static_cast<char*>(into) + done, size - done};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    msghdr message{nullptr, 0, &space, 1, control.data(), control.size()};
    const ssize_t count = recvmsg(STDIN_FILENO, &message, MSG_WAITALL);
    if (count <= 0) return false;
    if (const cmsghdr* passed = CMSG_FIRSTHDR(&message)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(passed), sizeof fd);
      file = FileDescriptor(fd);
    }
    done += count;
  }
  return true;
}

Status send(const Result<std::string>& reply) {
  const std::string& text = reply ? *reply : reply.error().message;
  TRY(write_all(STDIN_FILENO, bytes_of(WorkerHeader{text.size(), reply ? 0U : 1U})));
  return write_all(STDIN_FILENO, text);
}

Result<std::string> answer_about_file(Bytes request, const FileDescriptor& file,
                                      const WorkerJob& answer) {
  const off_t size = lseek(file.get(), 0, SEEK_END);
  // In a private mapping, the kernel would show the breakpoints of probes. FUSE may allow no other.
  void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) return system_error("cannot map it");
  // Only a few pages of a library are read, and reading ahead would take most of the time.
  madvise(start, size, MADV_RANDOM);
  Result<std::string> reply = answer(request, Bytes(static_cast<const char*>(start), size));
  munmap(start, size);
  return reply;
}

}  // namespace

Status serve_requests(const WorkerJob& answer) {
  if (const Status confined = confine(); !confined) return send(confined.error());
  TRY(send(std::string()));
  while (true) {
    WorkerHeader header;
    FileDescriptor file;
    Buffer request;
    if (!receive(&header, sizeof header, file)) return Ok{};
    TRY(request.resize(header.size));
    if (!receive(request.data(), request.size(), file)) return Ok{};
    const Result<std::string> reply =
        file ? answer_about_file(request.bytes(), file, answer) : answer(request.bytes(), {});
    file = FileDescriptor();  // whoever has the reply may want to unmount it
    TRY(send(reply));
    malloc_trim(0);
  }
}

}  // namespace cuwarden

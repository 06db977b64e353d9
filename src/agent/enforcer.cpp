#include "agent/enforcer.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "platform/proc.h"

namespace cuwarden {
namespace {

// Enough for those whose other modules still wait for their verdicts.
constexpr size_t kRememberedKills = 256;

}  // namespace

Result<Action> Enforcer::kill(const ProcessRef& process) {
  const std::pair id(process.pid, process.start_ticks);
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(killed_, id) != 0) return Action::kKilled;
  if (process.pid == 0) return fail("it is outside the agent's PID namespace");
  const FileDescriptor handle(static_cast<int>(syscall(SYS_pidfd_open, process.pid, 0)));
  // EINVAL and ENOENT mean that a thread has the number by now.
  if (!handle && errno != ESRCH && errno != EINVAL && errno != ENOENT)
    return Error{error_text(errno)};
  // After the handle was taken, so that it is this process's if the check passes.
  if (!handle || !is_running(process.pid, process.start_ticks)) return Action::kAllowed;
  if (syscall(SYS_pidfd_send_signal, handle.get(), SIGKILL, nullptr, 0) != 0) {
    if (errno == ESRCH) return Action::kAllowed;
    return Error{error_text(errno)};
  }
  killed_.push_front(id);
  if (killed_.size() > kRememberedKills) killed_.pop_back();
  return Action::kKilled;
}

}  // namespace cuwarden

#include "sensor/inprocess/command.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "platform/proc.h"

namespace cuwarden {
namespace {

constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;
constexpr int kSignalBase = 128;

// Whoever is at the other end of these should notice when the command closes them.
void let_go_of_streams() {
  if (const auto null = open_file("/dev/null", O_RDWR)) {
    dup2(null->get(), STDIN_FILENO);
    dup2(null->get(), STDOUT_FILENO);
  }
  // All that this process opened itself is close-on-exec.
  for (const int fd : list_own_descriptors()) {
    if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0) close(fd);
  }
}

// Each process of the run holds a connection or two.
void allow_many_files() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void unblock(std::initializer_list<int> numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
}

}  // namespace

std::string Ending::describe() const {
  if (signal == 0) return fmt::format("exited with status {}", status);
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("was ended by SIG{}", name)
                         : fmt::format("was ended by signal {}", signal);
}

Command::Command() {
  sigfillset(&held_);
  pthread_sigmask(SIG_BLOCK, &held_, &original_mask_);
  // While SIGCHLD is ignored, the command's status would be thrown away.
  const struct sigaction by_default {};
  sigaction(SIGCHLD, &by_default, &original_child_action_);
}

Status Command::start(const std::vector<std::string>& arguments,
                      const std::vector<std::string>& environment, std::atomic<int32_t>& pid_slot) {
  const std::vector<char*> argv = as_argument_list(arguments);
  const std::vector<char*> envp = as_argument_list(environment);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return system_error("cannot start the command");
  const FileDescriptor errors(ends[0]);
  {
    const FileDescriptor child_end(ends[1]);
    pid_ = fork();
    if (pid_ < 0) return system_error("cannot start the command");
    if (pid_ == 0) {
      pid_slot = getpid();
      sigaction(SIGCHLD, &original_child_action_, nullptr);
      sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
      execvpe(argv[0], argv.data(), envp.data());
      const int number = errno;
      [[maybe_unused]] const ssize_t written = write(child_end.get(), &number, sizeof number);
      _exit(number == ENOENT ? kNotFound : kCannotRun);
    }
  }
  if (int number = 0; read(errors.get(), &number, sizeof number) == sizeof number) {
    ending_.start_error = system_error("cannot run " + arguments[0], number).message;
  }
  let_go_of_streams();
  allow_many_files();
  return Ok{};
}

Ending Command::wait() {
  for (reap(); !ended_; reap()) {
    siginfo_t info{};
    // Nothing announces a new process group, so on a terminal it has to be looked for.
    const timespec patience{job_.has_terminal() ? 0 : 3600, 100'000'000};
    if (sigtimedwait(&held_, &info, &patience) > 0) pass_on(info);
    job_.follow(pid_);
  }
  return ending_;
}

bool Command::linger(std::chrono::milliseconds time) {
  const timespec timeout{0, std::chrono::nanoseconds(time).count()};
  const int number = sigtimedwait(&held_, nullptr, &timeout);
  reap();
  return number != SIGINT && number != SIGTERM;
}

void Command::stop_holding_signals() {
  // One that was meant for the command as well may still be waiting.
  sigset_t late;
  sigemptyset(&late);
  for (const int number : {SIGINT, SIGTERM}) sigaddset(&late, number);
  const timespec no_wait{};
  while (sigtimedwait(&late, nullptr, &no_wait) > 0) {
  }
  unblock({SIGINT, SIGTERM});
}

void Command::reap() {
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
    if (pid != pid_ || ended_) continue;
    if (WIFSTOPPED(status)) {
      job_.mirror_stop(WSTOPSIG(status));
      continue;
    }
    ended_ = true;
    ending_.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    ending_.status = WIFSIGNALED(status) ? kSignalBase + WTERMSIG(status) : WEXITSTATUS(status);
  }
}

void Command::pass_on(const siginfo_t& info) const {
  const int number = info.si_signo;
  if (number == SIGCHLD) return;
  const bool from_terminal = info.si_code == SI_KERNEL && number != SIGALRM;
  const bool has_own_group = getpgid(pid_) == pid_;
  if (has_own_group && (from_terminal || number == SIGCONT)) {
    killpg(pid_, number);
  } else if (from_terminal) {
    // The whole group has it already. Only a hang-up goes to the session's leader alone.
    if (number == SIGHUP && getsid(0) == getpid()) kill(pid_, number);
  } else if (info.si_code == SI_KERNEL ||
             (info.si_code <= 0 && info.si_pid != getpid() && info.si_pid != pid_)) {
    kill(pid_, number);
  }
}

void die_like(const Ending& ending) {
  if (ending.signal == 0) return;
  // The command's core dump is the one that matters.
  prctl(PR_SET_DUMPABLE, 0);
  (void)signal(ending.signal, SIG_DFL);
  unblock({ending.signal});
  (void)raise(ending.signal);
}

}  // namespace cuwarden

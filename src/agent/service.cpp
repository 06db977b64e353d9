#include "agent/service.h"

#include <malloc.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>

#include "base/tell.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

// packaging/hand-over reads these.
constexpr std::string_view kReadyStatus = "STATUS=Watching. SIGUSR2 hands over to a new agent.";
constexpr std::string_view kHandingOverStatus = "STATUS=Starting a new agent.";
// A DaemonSet would restart an agent that ended at once, and that one would take over again. If the
// pod is still there after this long, it is the one that is meant to stay.
constexpr timespec kWaitAfterRelief{50, 0};
constexpr std::chrono::minutes kLongestStart(4);

void tell_systemd(std::string_view message) {
  const char* name = getenv("NOTIFY_SOCKET");
  sockaddr_un address{AF_UNIX, {}};
  if (name == nullptr || strlen(name) >= sizeof address.sun_path) return;
  const size_t size = std::string_view(name).copy(address.sun_path, sizeof address.sun_path);
  if (name[0] == '@') address.sun_path[0] = '\0';
  const FileDescriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!sender) return;
  sendto(sender.get(), message.data(), message.size(), MSG_DONTWAIT,
         reinterpret_cast<const sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + size);
}

// Threads inherit the mask, so this comes before the first.
sigset_t take_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGUSR2}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  for (const int number : {SIGPIPE, SIGXFSZ}) (void)signal(number, SIG_IGN);
  return signals;
}

void prepare_process() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  // With one for each thread, memory that a burst has freed would stay scattered among them.
  mallopt(M_ARENA_MAX, 1);
}

// The same command, with whichever program has its path by now.
class OwnSuccessor {
 public:
  void start(Agent& agent) {
    if (pid_ != 0) return;
    const auto own = read_file("/proc/self/cmdline", SIZE_MAX);
    if (!own) return give_up(agent, own.error().message);
    if (!agent.successors().is_open()) return give_up(agent, "it has no socket for a handover");
    std::vector<std::string> command = split_command(*own);
    if (std::ranges::count(command, kMustTakeOver) == 0) command.emplace_back(kMustTakeOver);
    const int error = posix_spawn(&pid_, program_.c_str(), nullptr, nullptr,
                                  as_argument_list(command).data(), environ);
    if (error != 0) return give_up(agent, system_error(program_, error).message);
    deadline_ = std::chrono::steady_clock::now() + kLongestStart;
    tell_systemd(kHandingOverStatus);
  }

  void check(Agent& agent) {
    if (pid_ != 0 && std::chrono::steady_clock::now() > deadline_) kill(pid_, SIGKILL);
    if (pid_ != 0 && waitpid(pid_, nullptr, WNOHANG) == pid_)
      give_up(agent, "the new agent has ended, or took too long; see its standard error");
  }

  bool is(pid_t pid) const { return pid_ != 0 && pid == pid_; }

 private:
  void give_up(Agent& agent, const std::string& reason) {
    pid_ = 0;
    agent.notify({"agent", "handover_failed", reason + "; this one goes on", "", "", true});
    tell_systemd(fmt::format("{} One failed at {}.", kReadyStatus, time_text(now())));
  }

  // Read at the start, since the link names a deleted file after an upgrade.
  const std::string program_ = describe_process(getpid()).exe;
  pid_t pid_ = 0;
  std::chrono::steady_clock::time_point deadline_;
};

// Waits for a second at most, or until a successor speaks. Gives 0 if there was no signal.
uint32_t wait_for_signal(const FileDescriptor& signals, const SuccessorWatch& successors) {
  const auto [listener, line] = successors.waits();
  std::array<pollfd, 3> waits = {{{signals.get(), POLLIN, 0}, listener, line}};
  poll(waits.data(), waits.size(), 1000);
  signalfd_siginfo signal{};
  return read(signals.get(), &signal, sizeof signal) > 0 ? signal.ssi_signo : 0;
}

void wait_to_be_stopped(sigset_t signals) {
  for (const int number : {SIGHUP, SIGUSR2}) sigdelset(&signals, number);
  sigtimedwait(&signals, nullptr, &kWaitAfterRelief);
}

}  // namespace

bool serve(AgentSetup setup) {
  const sigset_t signals = take_signals();
  const FileDescriptor arrivals(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  prepare_process();
  OwnSuccessor own_successor;
  static Agent& running = *new Agent(std::move(setup));
  const Status started = arrivals ? running.start() : system_error("signalfd");
  running.flush();
  tell(started ? "ready" : started.error().message);
  if (!started) return false;
  tell_systemd(kReadyStatus);
  tell_systemd("READY=1");
  for (;;) {
    const uint32_t number = wait_for_signal(arrivals, running.successors());
    if (number == SIGTERM || number == SIGINT) break;
    if (number == SIGHUP) running.ask_for_reload();
    if (number == SIGUSR2) own_successor.start(running);
    if (const auto successor = running.successors().serve(running.is_healthy())) {
      const bool is_own = own_successor.is(*successor);
      if (is_own) tell_systemd(fmt::format("MAINPID={}", *successor));
      running.hand_over();
      if (!is_own) wait_to_be_stopped(signals);
      return true;
    }
    own_successor.check(running);
    running.tick();
    if (getenv("WATCHDOG_USEC") != nullptr && running.is_healthy()) tell_systemd("WATCHDOG=1");
  }
  tell_systemd("STOPPING=1");
  running.stop();
  return true;
}

}  // namespace cuwarden

#include "agent/service.h"

#include <malloc.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>

#include "agent/agent.h"
#include "base/tell.h"

namespace cuwarden {
namespace {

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
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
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

}  // namespace

bool serve(AgentConfig config, std::string_view version) {
  const sigset_t signals = take_signals();
  prepare_process();
  static Agent& running = *new Agent(std::move(config), version);
  const Status started = running.start();
  running.flush();
  tell(started ? "ready" : started.error().message);
  if (!started) return false;
  tell_systemd("READY=1");
  for (const timespec second{1, 0};;) {
    const int number = sigtimedwait(&signals, nullptr, &second);
    if (number == SIGTERM || number == SIGINT) break;
    running.tick();
    if (getenv("WATCHDOG_USEC") != nullptr && running.is_healthy()) tell_systemd("WATCHDOG=1");
  }
  tell_systemd("STOPPING=1");
  running.stop();
  return true;
}

}  // namespace cuwarden

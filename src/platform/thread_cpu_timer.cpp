#include "platform/thread_cpu_timer.h"

#include <unistd.h>

namespace cuwarden {

ThreadCpuTimer::ThreadCpuTimer(int signal, Handler handler, std::chrono::nanoseconds period) {
  struct sigaction action {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(signal, &action, nullptr);
  sigset_t own;
  sigemptyset(&own);
  sigaddset(&own, signal);
  pthread_sigmask(SIG_UNBLOCK, &own, &mask_before_);
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = signal;
  event._sigev_un._tid = gettid();
  is_set_ = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer_) == 0;
  const timespec each{period / std::chrono::seconds(1), (period % std::chrono::seconds(1)).count()};
  const itimerspec times{each, each};
  if (is_set_) timer_settime(timer_, 0, &times, nullptr);
}

ThreadCpuTimer::~ThreadCpuTimer() {
  if (is_set_) timer_delete(timer_);
  pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
}

}  // namespace cuwarden

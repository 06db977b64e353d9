#pragma once

#include <chrono>
#include <csignal>
#include <ctime>

namespace cuwarden {

// While it exists, calls `handler` as a signal's on this thread, each time that the thread has used
// another `period` of processor time. Each handler needs a `signal` of its own.
class ThreadCpuTimer {
 public:
  using Handler = void (*)(int signal, siginfo_t* info, void* context);

  ThreadCpuTimer(int signal, Handler handler, std::chrono::nanoseconds period);
  ThreadCpuTimer(const ThreadCpuTimer&) = delete;
  ThreadCpuTimer& operator=(const ThreadCpuTimer&) = delete;
  ~ThreadCpuTimer();

  bool is_set() const { return is_set_; }

 private:
  sigset_t mask_before_{};
  timer_t timer_{};
  bool is_set_ = false;
};

}  // namespace cuwarden

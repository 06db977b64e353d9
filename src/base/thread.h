#pragma once

#include <csignal>
#include <memory>
#include <thread>

namespace cuwarden {

// Signals are for the main thread, and a broken connection must not end the program.
template <class Work>
std::thread thread_without_signals(Work work) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  // A blocked fault would end the program, where `MappedFile` can survive it.
  sigdelset(&all, SIGBUS);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  const auto restore = [](const sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<const sigset_t, decltype(restore)> restoring(&before);
  return std::thread(std::move(work));
}

}  // namespace cuwarden

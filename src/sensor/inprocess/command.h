#pragma once

#include <atomic>
#include <chrono>
#include <csignal>
#include <string>
#include <vector>

#include "sensor/inprocess/job_control.h"

namespace cuwarden {

// How a command ended.
struct Ending {
  int status = 0;  // As a shell would give it.
  int signal = 0;
  std::string start_error;  // Set if it never ran.

  // "exited with status 3"
  std::string describe() const;
};

// Runs a command so that, seen from outside, this process behaves as the command would.
class Command {
 public:
  // From here on signals are held for `wait`, so make this before any thread.
  Command();

  // The child stores its pid in `pid_slot` before it becomes the command.
  Status start(const std::vector<std::string>& arguments,
               const std::vector<std::string>& environment, std::atomic<int32_t>& pid_slot);
  pid_t pid() const { return pid_; }

  // Passes signals on until the command ends.
  Ending wait();
  // Waits a little for orphans to end. Returns false if a signal asks to stop instead.
  bool linger(std::chrono::milliseconds time);
  // Lets Ctrl-C and its kin end this process again.
  static void stop_holding_signals();

 private:
  void reap();
  void pass_on(const siginfo_t& info) const;

  JobControl job_;
  sigset_t held_{};
  sigset_t original_mask_{};
  struct sigaction original_child_action_ {};
  pid_t pid_ = 0;
  bool ended_ = false;
  Ending ending_;
};

// Ends this process by the signal that ended the command, if it can.
void die_like(const Ending& ending);

}  // namespace cuwarden

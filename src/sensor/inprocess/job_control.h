#pragma once

#include "base/file.h"

namespace cuwarden {

// On a terminal the shell sees only this process, so it has to stop and go on as the command does.
class JobControl {
 public:
  JobControl();
  JobControl(const JobControl&) = delete;
  JobControl& operator=(const JobControl&) = delete;
  ~JobControl();

  bool has_terminal() const { return static_cast<bool>(terminal_); }

  // A command such as `timeout` starts a process group, which changes nothing when it leads the job
  // itself. Here that takes it away from the terminal, so the terminal follows it.
  void follow(pid_t command);
  void mirror_stop(int signal_number) const;

 private:
  FileDescriptor terminal_;
  bool leads_job_ = false;
  pid_t lent_to_ = 0;
};

}  // namespace cuwarden

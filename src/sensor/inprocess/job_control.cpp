#include "sensor/inprocess/job_control.h"

#include <unistd.h>

#include <csignal>

namespace cuwarden {

JobControl::JobControl() : terminal_(open("/dev/tty", O_RDWR | O_CLOEXEC | O_NONBLOCK)) {
  // In a pipeline, others in this group need the terminal too.
  leads_job_ = terminal_ && getpgrp() == getpid() && isatty(STDOUT_FILENO) != 0;
}

JobControl::~JobControl() {
  if (lent_to_ != 0 && tcgetpgrp(terminal_.get()) == lent_to_)
    tcsetpgrp(terminal_.get(), getpgrp());
}

void JobControl::follow(pid_t command) {
  if (!leads_job_ || getpgid(command) != command || tcgetpgrp(terminal_.get()) != getpgrp() ||
      tcsetpgrp(terminal_.get(), command) != 0) {
    return;
  }
  lent_to_ = command;
  // It may have been stopped for reading meanwhile.
  killpg(command, SIGCONT);
}

void JobControl::mirror_stop(int signal_number) const {
  // Whoever sent SIGSTOP will wake only the command, which would then find nobody to answer it.
  if (!terminal_ || signal_number == SIGSTOP) return;
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, signal_number);
  (void)raise(signal_number);
  pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
}

}  // namespace cuwarden

#pragma once

// Some damaged files send libarchive into a loop that has no end, and may take memory as it goes.
// A call cannot be cancelled, so the program names the file and exits with status 2.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "platform/thread_cpu_timer.h"

namespace cuwarden {

// While one exists, this thread's timed calls are watched. One inside another does nothing, as
// only the outer file can be excluded without being read.
class Watchdog {
 public:
  explicit Watchdog(std::string_view path);
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

 private:
  std::string last_words_;
  std::optional<ThreadCpuTimer> timer_;
};

// Covers one call of libarchive. It gets a few seconds of CPU time, and more for a large input,
// whose list of members it may have to read in one go.
class TimedCall {
 public:
  explicit TimedCall(uint64_t input_size);
  ~TimedCall();
  TimedCall(const TimedCall&) = delete;
  TimedCall& operator=(const TimedCall&) = delete;

  // The call has used up its input and was given more, so its time starts anew.
  static void note_headway();

 private:
  uint64_t outer_allowance_;
};

}  // namespace cuwarden

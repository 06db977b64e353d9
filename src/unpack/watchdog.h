#pragma once

// Some damaged files send libarchive into a loop that has no end, and may take memory as it goes.
// A call cannot be cancelled, so the program names the file and exits with status 2.

#include <cstdint>
#include <string>
#include <string_view>

#include "platform/thread_cpu_timer.h"

namespace cuwarden {

// While it exists, this thread's timed calls are watched.
class Watchdog {
 public:
  Watchdog();

 private:
  ThreadCpuTimer timer_;
};

// Names the file that this thread reads. One inside another does nothing, as only the outer file
// can be excluded without being read.
class WatchedFile {
 public:
  explicit WatchedFile(std::string_view path);
  ~WatchedFile();
  WatchedFile(const WatchedFile&) = delete;
  WatchedFile& operator=(const WatchedFile&) = delete;

 private:
  std::string last_words_;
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

#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "scan/scan.h"

namespace cuwarden {

// While it lives, keeps one line up to date on standard error, if that is a terminal.
class ProgressLine {
 public:
  explicit ProgressLine(const ScanProgress& progress);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

 private:
  void show(const ScanProgress& progress);

  std::mutex mutex_;
  std::condition_variable stopping_;
  bool stop_ = false;
  std::thread thread_;
};

}  // namespace cuwarden

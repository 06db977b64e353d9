#include "scan/progress_line.h"

#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

namespace cuwarden {

ProgressLine::ProgressLine(const ScanProgress& progress) {
  if (isatty(STDERR_FILENO) != 0) thread_ = std::thread([this, &progress] { show(progress); });
}

ProgressLine::~ProgressLine() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stop_ = true;
  }
  stopping_.notify_one();
  thread_.join();
}

void ProgressLine::show(const ScanProgress& progress) {
  constexpr std::string_view kClearLine = "\r\x1b[K";
  std::unique_lock lock(mutex_);
  do {
    (void)write_all(
        STDERR_FILENO,
        fmt::format("{}scanning file {} of {}, {} so far", kClearLine, progress.files_opened.load(),
                    progress.files_found.load(), counted(progress.modules, "module")));
  } while (!stopping_.wait_for(lock, std::chrono::milliseconds(200), [this] { return stop_; }));
  (void)write_all(STDERR_FILENO, kClearLine);
}

}  // namespace cuwarden

#include "unpack/watchdog.h"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>

#include "base/text.h"

namespace cuwarden {
namespace {

constexpr uint64_t kMinSeconds = 5;
constexpr uint64_t kBytesPerFurtherSecond = 10 << 20;
constexpr int kExitStatus = 2;

// Shared between a thread and the signals that it gets.
struct ThreadWatch {
  std::atomic<const std::string*> last_words = nullptr;
  std::atomic<uint64_t> allowed_seconds = 0;  // Zero outside a timed call.
  std::atomic<uint64_t> used_seconds = 0;
};
thread_local ThreadWatch watch;

void count_second(int /*signal*/, siginfo_t* /*info*/, void* /*context*/) {
  const std::string* words = watch.last_words;
  if (words == nullptr || watch.allowed_seconds == 0) return;
  if (++watch.used_seconds <= watch.allowed_seconds) return;
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, words->data(), words->size());
  _exit(kExitStatus);
}

}  // namespace

// CPU time, so that neither a busy machine nor a slow pipe counts against a file.
Watchdog::Watchdog() : timer_(SIGVTALRM, count_second, std::chrono::seconds(1)) {}

WatchedFile::WatchedFile(std::string_view path) {
  if (watch.last_words != nullptr) return;
  last_words_ = fmt::format(
      "cuwarden: {}: it is or holds a damaged archive that cannot be read to an end; remove or "
      "exclude the outermost file\n",
      printable(path));
  watch.last_words = &last_words_;
}

WatchedFile::~WatchedFile() {
  if (watch.last_words == &last_words_) watch.last_words = nullptr;
}

TimedCall::TimedCall(uint64_t input_size) : outer_allowance_(watch.allowed_seconds) {
  note_headway();
  watch.allowed_seconds = kMinSeconds + input_size / kBytesPerFurtherSecond;
}

TimedCall::~TimedCall() {
  note_headway();
  watch.allowed_seconds = outer_allowance_;
}

void TimedCall::note_headway() {
  watch.used_seconds = 0;
}

}  // namespace cuwarden

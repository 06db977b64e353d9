#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>

#include "output/sink.h"

namespace cuwarden {

// Writes to a sink from a thread of its own, so that a sink that stalls or fails holds up nothing.
// What does not get through is counted, and the sink is told of it as `lost` once it works again.
class QueuedSink : public Sink {
 public:
  using FaultHandler = std::function<void(const Error&)>;

  // It lasts as long as the program, since its thread may be stuck in a write. `on_fault` hears
  // when the sink starts to fail.
  static Result<std::shared_ptr<QueuedSink>> start(std::shared_ptr<Sink> sink,
                                                   FaultHandler on_fault);
  QueuedSink(std::shared_ptr<Sink> sink, FaultHandler on_fault)
      : sink_(std::move(sink)), on_fault_(std::move(on_fault)) {}

  bool wants(const Event& event) const override { return sink_->wants(event); }
  Status write(const Event& event) override;
  bool flush(std::chrono::seconds patience) override;
  uint64_t dropped() const { return dropped_; }

 private:
  [[noreturn]] void work();
  Event loss_report();

  const std::shared_ptr<Sink> sink_;
  const FaultHandler on_fault_;
  std::atomic<uint64_t> dropped_{0};

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable progressed_;
  std::deque<Event> queue_;
  size_t weight_ = 0;
  uint64_t queued_ = 0;
  uint64_t attempts_ = 0;         // Writes that have ended, well or not.
  uint64_t queued_attempts_ = 0;  // Of those, the ones that were no report of a loss.
  uint64_t unreported_loss_ = 0;  // In modules.
  Event last_dropped_;            // Without its body.
  bool is_writing_ = false;
  bool is_failing_ = false;
};

}  // namespace cuwarden

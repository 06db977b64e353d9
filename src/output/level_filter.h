#pragma once

#include <atomic>
#include <memory>

#include "base/generations.h"
#include "output/sink.h"

namespace cuwarden {

// Passes on the events that `events_level` asks for. Only an event about a module that was checked
// can be left out: notices, and all that tells of something unchecked, pass at every level.
class LevelFilter : public Sink {
 public:
  // It remembers at least so many pairs of a process and a module, and at most twice as many. That
  // is more than eight ranks that load all of cuBLAS have. A forgotten pair is written again.
  static constexpr size_t kRememberedLoads = 32768;

  LevelFilter(std::shared_ptr<Sink> sink, EventLevel level)
      : sink_(std::move(sink)), level_(level) {}

  // From any thread.
  void set_level(EventLevel level) { level_ = level; }

  bool wants(const Event& event) const override { return sink_->wants(event); }
  Status write(const Event& event) override;
  bool flush(std::chrono::seconds patience) override { return sink_->flush(patience); }

 private:
  // Remembers the event too.
  bool is_repeat(const EventBody& event);

  const std::shared_ptr<Sink> sink_;
  std::atomic<EventLevel> level_;
  EventLevel last_level_ = EventLevel::kAll;
  Generations<Digest, Digest, DigestHash> last_outcomes_;  // By process and module.
};

}  // namespace cuwarden

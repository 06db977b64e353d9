#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>

#include "output/publisher.h"

namespace cuwarden {

// Stands between the agent and one sink, so that a sink that stalls or fails holds up nothing. What
// does not get through is counted, and the sink is told of it as `lost` once it works again.
class Outbox {
 public:
  using Body = decltype(Event::body);

  // `on_fault` hears when the sink starts to fail.
  Outbox(std::string run_id, std::unique_ptr<Sink> sink,
         std::function<void(const Error&)> on_fault);
  // Waits for the sink.
  ~Outbox();

  void post(Body body);
  bool wait_until_empty(std::chrono::milliseconds limit);
  uint64_t dropped() const { return dropped_; }

 private:
  struct Letter {
    Body body;
    size_t weight;
    uint64_t modules;  // What it counts for, if it is dropped.
  };

  void work();
  static Letter loss_report(uint64_t count);
  bool deliver(Body body);

  Publisher publisher_;
  std::function<void(const Error&)> on_fault_;
  bool is_failing_ = false;
  std::atomic<uint64_t> dropped_{0};

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable is_empty_;
  std::deque<Letter> letters_;
  size_t weight_ = 0;
  uint64_t untold_ = 0;
  bool is_delivering_ = false;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace cuwarden

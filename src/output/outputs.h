#pragma once

#include <memory>
#include <mutex>

#include "output/sink.h"
#include "output/tally.h"

namespace cuwarden {

// Stamps each event, counts it, and hands it to every sink. Threads may share it.
class Outputs {
 public:
  Outputs();

  // While a job runs, a sink that can stall or fail belongs in a QueuedSink.
  void add(std::shared_ptr<Sink> sink);
  // What `run`, `verify` and their kin have: the terminal, and JSON if there is a path.
  enum class Writing { kAtOnce, kQueued };
  Status add_for_command(const std::optional<std::string>& events_path, Writing writing);

  void publish(EventBody body, const Sink* except = nullptr);
  // For a command's own words, in their place among the findings.
  void tell(std::string message);
  // Gives up on a sink that is stalled. Gives whether every event has reached every sink, leaving
  // a command's terminal aside.
  bool flush();
  // Waits for whoever reads standard error, unless the events go there too.
  void flush_terminal();
  Tally tally();

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Sink>> sinks_;
  std::shared_ptr<Sink> terminal_;
  bool does_terminal_take_events_ = false;
  Event last_;
  Tally tally_;
  bool has_failed_ = false;
};

}  // namespace cuwarden

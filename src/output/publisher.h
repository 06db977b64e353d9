#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "output/sink.h"

namespace cuwarden {

struct Tally {
  std::array<uint64_t, kVerdictNames.size()> verdicts{};
  uint64_t denied = 0;
  uint64_t undeclared = 0;
  uint64_t uncovered = 0;
  uint64_t lost = 0;

  uint64_t modules() const;
  uint64_t findings() const;
  bool is_empty() const { return modules() + findings() == 0; }
  // "11 modules checked: 10 known, 1 modified; 1 finding"
  std::string describe() const;
};

// Numbers events, counts them and hands them to the sinks. Threads may share it.
class Publisher {
 public:
  enum class Faults { kTell, kReturn };

  Publisher(std::string run_id, std::vector<std::unique_ptr<Sink>> sinks,
            Faults faults = Faults::kTell);

  // Gives the first fault of a sink. `run` and its kin need not look: see `is_intact`.
  std::optional<Error> publish(decltype(Event::body) body);
  void wait_for_output();

  Tally tally();
  // Whether every event reached every sink.
  bool is_intact();

 private:
  void count(const LoadEvent& load);
  void count(const FileEvent& file);
  void count(const Gap& gap);
  void count(const Notice& /*notice*/) {}

  std::string host_;
  std::string run_id_;
  Faults faults_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Sink>> sinks_;
  uint64_t seq_ = 0;
  Tally tally_;
  bool intact_ = true;
};

// One that shows findings on the terminal and, given a path, writes all events there.
Result<std::unique_ptr<Publisher>> make_publisher(const std::optional<std::string>& events_path);

}  // namespace cuwarden

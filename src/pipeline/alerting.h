#pragma once

#include <atomic>

#include "model/recorder.h"

namespace cuwarden {

// Gives findings their alerts. One that cannot be stored is still reported, without an alert.
class Alerting {
 public:
  // With no recorder it does nothing.
  // `complain` hears when storing starts to fail.
  Alerting(Recorder* recorder, std::function<void(std::string)> complain)
      : recorder_(recorder), complain_(std::move(complain)) {}

  void record(LoadEvent& event, std::optional<Bytes> bytes);
  void record(Gap& gap);

 private:
  uint64_t alert_from(const Result<uint64_t>& recorded);

  Recorder* recorder_;
  std::function<void(std::string)> complain_;
  std::atomic<bool> is_failing_{false};
};

}  // namespace cuwarden

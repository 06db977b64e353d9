#pragma once

#include "base/result.h"
#include "model/event.h"

namespace cuwarden {

// A place where events go.
class Sink {
 public:
  virtual ~Sink() = default;

  virtual bool wants(const Event& /*event*/) const { return true; }
  // Called for one event at a time, and only for those that it wants.
  virtual Status write(const Event& event) = 0;
  // For one that writes later: waits for what it has been given, unless that makes no progress for
  // `patience`. Gives whether it has written every event so far.
  virtual bool flush(std::chrono::seconds /*patience*/) { return true; }
};

}  // namespace cuwarden

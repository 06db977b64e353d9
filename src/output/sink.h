#pragma once

#include "base/result.h"
#include "model/event.h"

namespace cuwarden {

class Sink {
 public:
  virtual ~Sink() = default;
  // Called for one event at a time.
  virtual Status write(const Event& event) = 0;
};

}  // namespace cuwarden

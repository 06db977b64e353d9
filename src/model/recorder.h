#pragma once

#include "base/result.h"
#include "model/event.h"

namespace cuwarden {

// Keeps findings, before they are reported. Each call gives the number of the alert that the
// finding belongs to. It is called from many threads.
class Recorder {
 public:
  virtual ~Recorder() = default;

  // `bytes` are the module's, where they are at hand.
  virtual Result<uint64_t> record(const LoadEvent& finding, std::optional<Bytes> bytes) = 0;
  virtual Result<uint64_t> record(const Gap& gap) = 0;
};

}  // namespace cuwarden

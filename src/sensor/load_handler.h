#pragma once

#include "model/event.h"
#include "model/load.h"

namespace cuwarden {

// Takes what a sensor sees. It is called from many threads.
class LoadHandler {
 public:
  virtual ~LoadHandler() = default;

  // False where the digest is enough, which spares the sensor a copy.
  virtual bool needs_bytes(const Digest& digest, Time time) = 0;
  // False if origins matter only for modules whose bytes are needed. Finding one takes time.
  virtual bool needs_every_origin() const = 0;

  // Whether a verdict may come to need the digest of the library at `path`.
  virtual bool may_be_generator(std::string_view /*path*/) const { return false; }
  // A process has opened a driver, and is likely to load soon.
  virtual void on_gpu_process() {}
  // Returns whether the load is free of findings.
  virtual bool on_load(const Load& load) = 0;
  virtual void on_gap(Gap gap) = 0;

  // Blocks for as long as output is blocked, so that a sensor can stop making workloads wait.
  virtual void wait_for_output() = 0;
};

}  // namespace cuwarden

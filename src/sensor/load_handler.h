#pragma once

#include "model/event.h"

namespace cuwarden {

// Takes what a sensor sees, and is the same for every sensor. It is called from many threads, and
// for each job in the order of that job's loads. A call that blocks holds up only that job.
class LoadHandler {
 public:
  enum class Answer {
    kAllow,
    kRefuse,     // A sensor that makes the caller wait fails the call.
    kUnchecked,  // Bytes were needed that could not be had. The sensor counts the load as lost.
  };

  virtual ~LoadHandler() = default;

  // A process has opened a driver, and may load and be gone in a moment.
  virtual void on_gpu_process(const ProcessRef& /*process*/) {}
  // The handler may keep the load, with its lease and its bytes, after it has answered.
  virtual Answer on_load(Load load) = 0;
  // `process` is empty where the gap concerns none, or one that could not be looked at.
  virtual void on_gap(const ProcessRef& process, Gap gap) = 0;
  virtual void on_notice(const Notice& /*notice*/) {}

  // A sensor that must take its evidence while the caller waits can spare itself work with these.
  // False where the digest is enough.
  virtual bool needs_bytes(const ProcessRef& process, const Digest& digest, Time time) = 0;
  // False if origins matter only for modules whose bytes are needed.
  virtual bool needs_every_origin() const = 0;
  // Whether a verdict may come to need the digest of the library at `path`.
  virtual bool may_be_generator(const ProcessRef& /*process*/, std::string_view /*path*/) {
    return false;
  }
};

}  // namespace cuwarden

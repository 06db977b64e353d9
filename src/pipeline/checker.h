#pragma once

#include <atomic>

#include "base/fair_queue.h"
#include "output/publisher.h"
#include "output/terminal.h"
#include "pipeline/alerting.h"
#include "pipeline/contents.h"
#include "sensor/load_handler.h"
#include "verdict/judge.h"

namespace cuwarden {

// Gives each load its verdicts, and publishes them.
class Checker : public LoadHandler {
 public:
  struct Options {
    bool enforce = false;
    bool records_every_load = false;
    Recorder* recorder = nullptr;
  };

  Checker(const Judge& judge, Publisher& publisher, Options options)
      : judge_(judge),
        publisher_(publisher),
        options_(options),
        alerting_(options.recorder, tell) {}

  bool needs_bytes(const Digest& digest, Time time) override {
    return !judge_.by_digest(digest, time);
  }
  bool needs_every_origin() const override { return options_.records_every_load; }
  bool may_be_generator(std::string_view path) const override {
    return is_named_like_generator(path, judge_.baselines());
  }
  void on_gpu_process() override;
  bool on_load(const Load& load) override;
  void on_gap(Gap gap) override;
  void wait_for_output() override { publisher_.wait_for_output(); }

 private:
  const Judge& judge_;
  Publisher& publisher_;
  Options options_;
  Alerting alerting_;
  ContentReader contents_;
  std::atomic<uint64_t> last_load_id_{0};
  std::once_flag has_begun_preparing_;
  FairQueue preparation_{1};
};

}  // namespace cuwarden

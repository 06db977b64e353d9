#pragma once

#include "output/publisher.h"
#include "pipeline/contents.h"
#include "sensor/load_handler.h"

namespace cuwarden {

// Collects every module that is loaded. It publishes only what cannot go into a baseline.
class Learner : public LoadHandler {
 public:
  explicit Learner(Publisher& publisher) : publisher_(publisher) {}

  bool needs_bytes(const Digest& digest, Time time) override;
  bool needs_every_origin() const override { return true; }
  bool on_load(const Load& load) override;
  void on_gap(Gap gap) override;
  void wait_for_output() override { publisher_.wait_for_output(); }

  // Call it once the sensor has stopped.
  Baseline take() { return std::move(learned_); }

 private:
  Status learn(const LoadedModule& module);

  Publisher& publisher_;
  ContentReader contents_;
  std::mutex mutex_;
  Baseline learned_;
};

// "575.57.08" from ".../libcuda.so.575.57.08", or "" if the name has no version.
std::string driver_version_in(std::string_view path);

}  // namespace cuwarden

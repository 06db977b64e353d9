#pragma once

#include "output/outputs.h"
#include "pipeline/contents.h"
#include "sensor/load_handler.h"

namespace cuwarden {

// Collects every module that is loaded. It publishes only what cannot go into a baseline.
class Learner : public LoadHandler {
 public:
  explicit Learner(Outputs& outputs) : outputs_(outputs) {}

  bool needs_bytes(const ProcessRef& process, const Digest& digest, Time time) override;
  bool needs_every_origin() const override { return true; }
  Answer on_load(Load load) override;
  void on_gap(const ProcessRef& /*process*/, Gap gap) override { outputs_.publish(std::move(gap)); }

  // Call it once the sensor has stopped.
  Baseline take() { return std::move(learned_); }

 private:
  Status learn(const LoadedModule& module);

  Outputs& outputs_;
  ContentReader contents_;
  std::mutex mutex_;
  Baseline learned_;
};

// "575.57.08" from ".../libcuda.so.575.57.08", or "" if the name has no version.
std::string driver_version_in(std::string_view path);

}  // namespace cuwarden

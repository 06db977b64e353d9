#pragma once

// Trust in code for the sake of the library that generated it. See docs/jit.md.

#include <memory>

#include "baseline/baseline_file.h"
#include "model/load.h"

namespace cuwarden {

// What a workload's baselines say of the file that made a load call.
struct Standing {
  std::optional<Digest> generator;         // The file's digest, if it is an approved generator.
  const BaselineFile* baseline = nullptr;  // The one that approves it.
  std::string lapse;                       // Why it is none, if it seems meant to be one.
};

// It asks for the caller's digest only if some baseline approves a generator.
Standing standing_of(const Caller& caller,
                     const std::vector<std::shared_ptr<const BaselineFile>>& baselines, Time time);

// Why a generator's approval does not cover a module that it loaded.
std::optional<std::string_view> doubt_about_generated(const ModuleRecord& module,
                                                      std::optional<Origin> origin);

}  // namespace cuwarden

#pragma once

// Trust in code for the sake of what generated it. See docs/jit.md.

#include "baseline/baseline_set.h"
#include "model/load.h"

namespace cuwarden {

// What a workload's generators say of a module that is not listed.
struct GeneratorTrust {
  std::optional<Digest> generator;  // The approved one that it comes from, if any.
  const Source* approval = nullptr;
  const BaselineFile* baseline = nullptr;
  // Why the approval does not cover it, or why there is none where one seems to be meant.
  std::string doubt;

  bool holds() const { return generator && doubt.empty(); }
};

// It asks `caller` for only as much as the baselines' generators make necessary. It leaves
// mining traits to the judge.
GeneratorTrust generator_trust(const ModuleRecord& module, std::optional<Origin> origin,
                               const Caller& caller, const BaselineSet& baselines, Time time);

// Whether a scan of the caller would make the module `generated`, mining traits aside. That goes by
// the caller's name, so it is no ground for trust.
bool looks_like_stock_operator(const ModuleRecord& module, std::optional<Origin> origin,
                               const Caller& caller);
// PyTorch has some that are written in Triton, which other code than PyTorch's loads.
bool is_torch_operator_in_triton(const ModuleRecord& module);

// Whether a generator that is trusted for all that it loads has the name of the file at `path`.
bool is_named_like_generator(std::string_view path, const BaselineSet& baselines);

// Whether what a generator of that kind made is still covered.
bool still_approves(const Digest& generator, std::string_view kind, const BaselineSet& baselines,
                    Time time);

}  // namespace cuwarden

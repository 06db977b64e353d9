#pragma once

#include "baseline/baseline_set.h"
#include "baseline/kernel_index.h"
#include "model/verdict.h"
#include "verdict/generators.h"

namespace cuwarden {

// What reading a module gave. Null if its bytes could not be had.
using Contents = std::shared_ptr<const Result<ModuleRecord>>;
// The search for mining traits takes longer than all else.
enum class Traits { kSkip, kFind };

// A module as a sensor, a scan or an event log shows it.
struct Observation {
  std::optional<Digest> digest;
  std::string_view fault;  // Why there is no digest.
  Time time;
  // Called only where the digest is not enough.
  std::function<Contents(Traits)> contents;
  // A module that was not loaded but found in a file has neither of these.
  std::optional<Origin> origin;
  const Caller* caller = nullptr;
};

// Whether a module is trusted. Explaining it later never changes that.
struct Decision {
  bool is_trusted() const { return !is_finding(verdict.kind); }

  // Unless it is explained, it may say `unknown` of a module that is `modified`, and has no traits.
  Verdict verdict;
  bool is_explained = true;
  // What the explanation goes on from.
  Listing listing;
  Contents contents;
  GeneratorTrust generator;
};

// The only maker of verdicts. It does no I/O of its own, and threads may share it.
class Judge {
 public:
  // There must be at least one.
  explicit Judge(std::vector<SharedBaseline> baselines) : baselines_(std::move(baselines)) {}

  // Does only what trust depends on. Gives nothing if that needs bytes which cannot be had.
  std::optional<Decision> decide(const Observation& module) const;
  // Adds the nearest module, the kernels and the mining traits to a finding.
  Verdict explain(const Observation& module, const Decision& decision) const;
  // Both steps, for a caller that has nothing to do in between.
  std::optional<Verdict> judge(const Observation& module) const;

  // Whether `decide` trusts the module without its bytes, as it does for nearly every load.
  bool knows(const Digest& digest, Time time) const;
  // Builds now the indexes that a decision would have to wait for.
  void prepare() const;
  // The same for explanations.
  void prepare_for_mismatch() const;

  const BaselineSet& baselines() const { return baselines_; }
  const std::string& workload() const { return first().header().workload; }
  // For a module of which no baseline in particular says anything.
  Verdict verdict_of(VerdictKind kind, std::string reason) const;

 private:
  const BaselineFile& first() const { return *baselines_.files().front(); }
  Verdict verdict_on(const Listing& listing) const;
  Verdict judge_unlisted(const ModuleRecord& module, const Decision& decision) const;
  Verdict explain_mismatch(const ModuleRecord& module, const Decision& decision) const;

  const BaselineSet baselines_;
  // Built at first need, so that a clean run never pays for it.
  mutable std::once_flag kernels_indexed_;
  mutable KernelIndex kernels_;
  mutable std::string detail_fault_;
};

}  // namespace cuwarden

#pragma once

#include "baseline/baseline_set.h"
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
  // Whether it lies in one of the host's own driver libraries. Only the agent can tell.
  std::function<bool()> is_host_driver;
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
  // The baselines of the `shared` workloads apply to the job without being its own.
  explicit Judge(std::vector<SharedBaseline> baselines, std::set<std::string> shared = {});

  // Does only what trust depends on. Gives nothing if that needs bytes which cannot be had.
  std::optional<Decision> decide(const Observation& module) const;
  // Adds the nearest module, the kernels and the mining traits to a finding.
  Verdict explain(const Observation& module, const Decision& decision) const;
  // Both steps, for a caller that has nothing to do in between.
  std::optional<Verdict> judge(const Observation& module) const;

  // For a module that was decided on earlier, of which only `record` has been kept.
  std::optional<Verdict> revocation_of(const Digest& digest, const ModuleRecord& record) const;

  // Whether `decide` trusts the module without its bytes, as it does for nearly every load.
  bool knows(const Digest& digest, Time time) const;
  // Builds now the indexes that a decision would have to wait for.
  void prepare() const;
  // The same for explanations.
  void prepare_for_mismatch() const;

  const BaselineSet& baselines() const { return baselines_; }
  // Without one, the job is undeclared.
  bool has_own_baseline() const { return own_ != nullptr; }
  std::string workload() const { return verdict_of(VerdictKind::kUnknown, "").workload; }
  // For a module of which no baseline in particular says anything.
  Verdict verdict_of(VerdictKind kind, std::string reason) const;
  Verdict host_driver_verdict() const;

 private:
  Verdict verdict_from(const BaselineFile& baseline, VerdictKind kind, std::string reason) const;
  std::string detail_fault() const;
  Verdict verdict_on(const Listing& listing) const;
  Verdict judge_unlisted(const ModuleRecord& module, const Decision& decision) const;
  Verdict explain_mismatch(const ModuleRecord& module, const Decision& decision) const;

  const BaselineSet baselines_;
  const std::set<std::string> shared_;
  const BaselineFile* own_ = nullptr;  // The first.
};

}  // namespace cuwarden

#include "pipeline/decided_load.h"

#include "model/severity.h"

namespace cuwarden {
namespace {

std::string why_undeclared(const Declaration& declaration) {
  if (declaration.workload.empty()) return declaration.reason;
  return "there is no usable baseline for workload " + declaration.workload;
}

}  // namespace

DecidedLoad::DecidedLoad(Load load, Declaration declaration, std::shared_ptr<const Judge> judge,
                         ContentReader& contents, Catalogue* catalogue)
    : load_(std::move(load)),
      declaration_(std::move(declaration)),
      judge_(std::move(judge)),
      contents_(contents),
      catalogue_(catalogue),
      modules_(load_.modules.size()) {
  declaration_.describe(load_.process);
}

Observation DecidedLoad::observe(size_t index, Fetching fetching, Traits at_least) {
  const LoadedModule& loaded = load_.modules[index];
  Module& module = modules_[index];
  const auto bytes = [&loaded, &module, fetching] {
    if (!module.bytes && fetching == Fetching::kAllowed && loaded.bytes)
      module.bytes = loaded.bytes();
    return module.bytes;
  };
  const auto contents = [this, &loaded, &module, bytes, fetching, at_least](Traits traits) {
    using Keeping = ContentReader::Keeping;
    Contents read =
        contents_.read(loaded.digest.value_or(Digest{}), std::max(traits, at_least), bytes,
                       judge_->has_own_baseline() ? Keeping::kBriefly : Keeping::kWhileThereIsRoom);
    if (fetching == Fetching::kAllowed) module.contents = read;
    return read;
  };
  return {loaded.digest, loaded.fault,  load_.time,           contents,
          loaded.origin, &load_.caller, loaded.is_host_driver};
}

const std::optional<Holding>& DecidedLoad::holder_of(size_t index) {
  const std::optional<Digest>& digest = load_.modules[index].digest;
  auto& holder = modules_[index].holder;
  if (holder) return *holder;
  return holder.emplace(catalogue_ != nullptr && digest ? catalogue_->holder_of(*digest)
                                                        : std::nullopt);
}

bool DecidedLoad::decide() {
  for (size_t i = 0; i < modules_.size(); ++i) {
    if (judge_->has_own_baseline()) {
      modules_[i].decision = judge_->decide(observe(i, Fetching::kAllowed));
      if (!modules_[i].decision) return false;
    } else if (!decide_on_undeclared(i)) {
      return false;
    }
  }
  return true;
}

bool DecidedLoad::decide_on_undeclared(size_t index) {
  const LoadedModule& loaded = load_.modules[index];
  const BaselineSet& shared = judge_->baselines();
  if (shared.files().empty() && !loaded.is_host_driver) return true;
  // One reading serves the examination too, unless a kill would have to wait for it.
  const bool may_stop = declaration_.kill_undeclared ||
                        (shared.has_revocations() && !declaration_.enforced_shared.empty());
  const bool will_search =
      !may_stop && loaded.digest && !judge_->knows(*loaded.digest, load_.time) && !holder_of(index);
  std::optional<Decision> decision = judge_->decide(
      observe(index, Fetching::kAllowed, will_search ? Traits::kFind : Traits::kSkip));
  // It might have been trusted, so it must not be killed.
  if (!decision) return !declaration_.kill_undeclared;
  if (decision->is_trusted() || decision->verdict.kind == VerdictKind::kRevoked)
    modules_[index].decision = std::move(decision);
  return true;
}

bool DecidedLoad::is_trusted() const {
  return std::ranges::all_of(modules_, &Module::is_trusted);
}

bool DecidedLoad::must_stop() const {
  return std::ranges::any_of(modules_, [this](const Module& module) {
    return module.decision
               ? declaration_.stops_for(module.decision->verdict, judge_->has_own_baseline())
               : declaration_.kill_undeclared;
  });
}

void DecidedLoad::examine_undeclared() {
  for (size_t i = 0; i < modules_.size(); ++i) {
    if (modules_[i].decision) continue;
    modules_[i].examination =
        examine(observe(i, Fetching::kAllowed), holder_of(i), load_.process, catalogue_);
  }
}

bool DecidedLoad::has_foreign_mining_traits() {
  // A baseline that could not be opened may be the one that holds the code.
  const auto is_sure = [this] { return catalogue_ == nullptr || catalogue_->is_whole(); };
  for (size_t i = 0; i < modules_.size(); ++i) {
    Module& module = modules_[i];
    if (module.examination && !module.examination->traits.empty()) return is_sure();
    if (!module.decision || module.is_trusted() || !load_.modules[i].digest) continue;
    // The search alone rules out nearly all, and needs no index of the baseline's kernels.
    const Contents searched = observe(i, Fetching::kAllowed).contents(Traits::kFind);
    if (!searched || !*searched || (*searched)->traits.empty()) continue;
    const Verdict& verdict = module.explained.emplace(explanation_of(i, Fetching::kAllowed));
    if (!verdict.traits.empty()) return is_sure();
  }
  return false;
}

void DecidedLoad::secure_evidence() {
  for (size_t i = 0; i < modules_.size(); ++i) {
    LoadedModule& loaded = load_.modules[i];
    Module& module = modules_[i];
    if (!module.is_trusted())
      loaded.provenance = provenance_for(load_.process, loaded.find_provenance);
    const bool is_low =
        !module.decision &&
        severity_of({.module = loaded, .examination = module.examination}) == Severity::kLow;
    if (module.is_trusted() || is_low) {
      module.bytes.reset();
      loaded.bytes = nullptr;
    } else if (loaded.bytes && !loaded.is_repeat && !module.bytes) {
      // Not by the reporter, which could then wait for memory that the reports behind it hold.
      module.bytes = loaded.bytes();
    }
  }
}

Verdict DecidedLoad::explanation_of(size_t index, Fetching fetching) {
  const Module& module = modules_[index];
  if (module.explained || !module.decision) return module.explained.value_or(Verdict());
  Verdict verdict = judge_->explain(observe(index, fetching), *module.decision);
  if (verdict.kind == VerdictKind::kUnknown || verdict.kind == VerdictKind::kModified)
    verdict.holder = holder_of(index);
  // Traits never speak against code that somebody has put in a baseline.
  if (verdict.holder) verdict.traits.clear();
  return verdict;
}

std::vector<Verdict> DecidedLoad::explain(const std::atomic<bool>& is_given_up) {
  std::vector<Verdict> explained;
  try {
    for (size_t i = 0; i < modules_.size() && !is_given_up; ++i)
      explained.push_back(explanation_of(i, Fetching::kNotAllowed));
  } catch (const std::bad_alloc&) {
    // The decisions are published as they are.
  }
  return explained;
}

EventBody DecidedLoad::event_for(size_t index, const Verdict* explained) const {
  const Module& module = modules_[index];
  if (!module.decision) {
    return Gap{.kind = GapKind::kUndeclared,
               .reason = why_undeclared(declaration_),
               .process = load_.process,
               .workload = declaration_.workload,
               .module = load_.modules[index],
               .load_id = load_.id,
               .api = std::string(load_.api),
               .examination = module.examination,
               .is_node_software = declaration_.is_node_software};
  }
  const Decision& decision = *module.decision;
  LoadEvent event{load_.id,
                  std::string(load_.api),
                  load_.process,
                  load_.modules[index],
                  explained != nullptr ? *explained : decision.verdict,
                  Action::kAllowed,
                  load_.caller.path};
  if (explained == nullptr && !decision.is_explained)
    event.verdict.reason += "; cuwarden had to report it before it could explain it";
  if (event.module.format == Format::kOther && decision.listing.record != nullptr)
    event.module.format = decision.listing.record->format;
  if (const auto& all = judge_->baselines().workloads(); all.size() > 1) event.workloads = all;
  return event;
}

}  // namespace cuwarden

#include "verdict/judge.h"

#include "baseline/baseline_kernels.h"
#include "gpucode/anonymous_names.h"

namespace cuwarden {
namespace {

using Kind = Listing::Kind;

// Only its bytes can show that a module approved by digest is whole, and has no revoked code.
bool is_known_without_bytes(const Listing& listing) {
  return listing.kind == Kind::kTrusted && !listing.record->is_digest_only();
}

// A patch to one kernel must not turn the baseline's own hashing kernels beside it into miners.
std::vector<MiningTrait> traits_of_what_differs(const ModuleRecord& module,
                                                const ModuleDifference& difference) {
  std::vector<MiningTrait> traits = module.traits;
  // Any kernel may use these.
  if (difference.functions || difference.order || difference.functions_or_order ||
      difference.directives || difference.data || difference.opaque ||
      !difference.new_images.empty())
    return traits;
  std::erase_if(traits, [&](const MiningTrait& trait) {
    const auto is_in = [name = stable_name(trait.kernel)](const std::vector<std::string>& sorted) {
      return std::binary_search(sorted.begin(), sorted.end(), name);
    };
    return is_in(module.detail.names) && !is_in(difference.kernels.changed) &&
           !is_in(difference.kernels.added);
  });
  return traits;
}

}  // namespace

Judge::Judge(std::vector<SharedBaseline> baselines, std::set<std::string> shared)
    : baselines_(std::move(baselines)), shared_(std::move(shared)) {
  for (const SharedBaseline& file : baselines_.files()) {
    if (own_ == nullptr && !shared_.contains(file->header().workload)) own_ = file.get();
  }
}

Verdict Judge::verdict_from(const BaselineFile& baseline, VerdictKind kind,
                            std::string reason) const {
  Verdict verdict{kind, std::move(reason), baseline.header().workload, baseline.digest()};
  if (!shared_.contains(verdict.workload)) return verdict;
  verdict.shared = verdict.workload;
  if (own_ != nullptr) verdict.workload = own_->header().workload;
  return verdict;
}

std::optional<Verdict> Judge::revocation_of(const Digest& digest,
                                            const ModuleRecord& record) const {
  const Listing listing = baselines_.look_up(digest, &record, now());
  if (listing.kind != Kind::kRevoked) return std::nullopt;
  Verdict verdict = verdict_on(listing);
  verdict.revoked_by = baselines_.workloads_that_revoke(digest, &record);
  return verdict;
}

bool Judge::knows(const Digest& digest, Time time) const {
  return is_known_without_bytes(baselines_.look_up(digest, nullptr, time));
}

std::optional<Decision> Judge::decide(const Observation& module) const {
  if (!module.digest)
    return Decision{verdict_of(VerdictKind::kUnreadable, std::string(module.fault))};
  Decision decision{.listing = baselines_.look_up(*module.digest, nullptr, module.time)};
  if (!is_known_without_bytes(decision.listing) && decision.listing.kind != Kind::kRevoked) {
    decision.contents = module.contents(Traits::kSkip);
    if (!decision.contents) return std::nullopt;
    if (!*decision.contents)
      return Decision{verdict_of(VerdictKind::kUnreadable, decision.contents->error().message)};
    decision.listing = baselines_.look_up(*module.digest, &**decision.contents, module.time);
  }
  decision.verdict = verdict_on(decision.listing);
  if (decision.listing.kind == Kind::kRevoked) {
    decision.verdict.revoked_by = baselines_.workloads_that_revoke(
        *module.digest, decision.contents ? &**decision.contents : nullptr);
  }
  decision.is_explained = decision.is_trusted();
  if (decision.is_trusted() || decision.listing.kind == Kind::kRevoked ||
      decision.listing.kind == Kind::kOnlyInRevokedModules) {
    return decision;
  }
  if (module.is_host_driver && module.is_host_driver())
    return Decision{.verdict = host_driver_verdict(), .contents = decision.contents};
  if (module.caller == nullptr) return decision;
  decision.generator =
      generator_trust(**decision.contents, module.origin, *module.caller, baselines_, module.time);
  if (!decision.generator.holds()) return decision;
  // Here alone does trust depend on mining traits.
  const Contents searched = module.contents(Traits::kFind);
  if (!searched) return std::nullopt;
  return Decision{.verdict = *searched
                                 ? judge_unlisted(**searched, decision)
                                 : verdict_of(VerdictKind::kUnreadable, searched->error().message),
                  .contents = searched};
}

Verdict Judge::explain(const Observation& module, const Decision& decision) const {
  if (decision.is_explained) return decision.verdict;
  const Contents searched = module.contents(Traits::kFind);
  if (decision.listing.kind == Kind::kRevoked) {
    Verdict verdict = decision.verdict;
    if (searched && *searched) {
      verdict.kernels = (*searched)->detail.names;
      verdict.traits = (*searched)->traits;
    }
    return verdict;
  }
  if (searched && !*searched)
    return verdict_of(VerdictKind::kUnreadable, searched->error().message);
  Verdict verdict = judge_unlisted(searched ? **searched : **decision.contents, decision);
  if (!searched) verdict.reason += "; its bytes were gone before the search for mining traits";
  return verdict;
}

std::optional<Verdict> Judge::judge(const Observation& module) const {
  const auto decision = decide(module);
  return decision ? std::optional(explain(module, *decision)) : std::nullopt;
}

Verdict Judge::verdict_of(VerdictKind kind, std::string reason) const {
  return own_ != nullptr ? verdict_from(*own_, kind, std::move(reason))
                         : Verdict{kind, std::move(reason)};
}

Verdict Judge::host_driver_verdict() const {
  Verdict verdict = verdict_of(VerdictKind::kKnown, "it is in one of the host's driver libraries");
  verdict.is_host_driver = true;
  return verdict;
}

std::string Judge::detail_fault() const {
  for (const SharedBaseline& file : baselines_.files()) {
    if (const std::string& fault = file->kernels().fault(); !fault.empty()) return fault;
  }
  return "";
}

Verdict Judge::verdict_on(const Listing& listing) const {
  const auto as = [&](VerdictKind kind, std::string reason) {
    return verdict_from(*listing.baseline, kind, std::move(reason));
  };
  switch (listing.kind) {
    case Kind::kTrusted:
      return listing.is_by_code
                 ? as(VerdictKind::kEquivalent,
                      "its bytes differ, but the code of every image is in the baseline")
                 : as(VerdictKind::kKnown, "its digest is in the baseline");
    case Kind::kExpired:
      return as(VerdictKind::kUnknown, listing.is_by_code ? "the approval of its code has run out"
                                                          : "its approval has run out");
    case Kind::kOnlyInRevokedModules:
      return as(VerdictKind::kUnknown, "its code is listed only as part of a revoked module");
    case Kind::kRevoked: {
      const ImageIdentity* image = listing.revoked_image;
      return as(VerdictKind::kRevoked,
                fmt::format("{} was revoked by {}: {}",
                            image != nullptr ? "its " + image->arch + " " + image->kind : "it",
                            listing.revocation->by, listing.revocation->reason));
    }
    default:
      return verdict_of(VerdictKind::kUnknown, "it is not in the baseline");
  }
}

Verdict Judge::judge_unlisted(const ModuleRecord& module, const Decision& decision) const {
  const GeneratorTrust& trust = decision.generator;
  const bool is_generated = trust.holds() && module.traits.empty();
  const std::string kind = trust.generator ? trust.approval->kind : "";
  // A library also loads what it ships, which may have been tampered with.
  Verdict verdict = is_generated && !kind.empty() ? Verdict() : explain_mismatch(module, decision);
  // Without the baseline's kernels, `modified` cannot be ruled out.
  const bool is_unrelated = (is_generated && !kind.empty()) ||
                            (verdict.kind == VerdictKind::kUnknown && detail_fault().empty());
  if (is_generated && is_unrelated) {
    verdict =
        verdict_from(*trust.baseline, VerdictKind::kGenerated,
                     kind == kTritonGenerator  ? "the approved Triton compiled it"
                     : kind == kTorchGenerator ? "PyTorch built it for one of its operators"
                                               : "an approved generator loaded it from memory");
  } else if (trust.generator && is_unrelated) {
    verdict.reason = "it comes from an approved generator, but " +
                     (module.traits.empty() ? trust.doubt : "it has mining traits");
  } else if (!trust.generator && !trust.doubt.empty()) {
    verdict.reason += "; " + trust.doubt;
  }
  verdict.generator = trust.generator;
  verdict.generator_kind = kind;
  verdict.kernels = module.detail.names;
  if (verdict.kind != VerdictKind::kModified) verdict.traits = module.traits;
  return verdict;
}

Verdict Judge::explain_mismatch(const ModuleRecord& module, const Decision& decision) const {
  if (decision.listing.kind != Kind::kAbsent) return decision.verdict;
  // Generators reuse names such as "fusion", so what they made before is no ground for comparison.
  using Among = BaselineKernels::Among;
  const Among among = decision.generator.generator ? Among::kFiles : Among::kAll;
  KernelIndex::Match best;
  const BaselineFile* holder = nullptr;
  for (const SharedBaseline& file : baselines_.files()) {
    const KernelIndex::Match match = file->kernels().best_match(module, among);
    if (match.is_nearer_than(best)) std::tie(best, holder) = std::pair(match, file.get());
  }
  const IndexedModule* nearest = best.module;
  ModuleDifference difference = holder != nullptr ? compare(module, *nearest) : ModuleDifference();
  if (holder == nullptr || difference.is_empty()) {
    Verdict verdict = decision.verdict;
    const auto shares_kernel = [&](const SharedBaseline& file) {
      return file->kernels().has_any_kernel_of(module);
    };
    if (const std::string fault = detail_fault(); !fault.empty()) {
      verdict.reason += ", whose kernels cannot be read: " + fault;
    } else if (holder == nullptr) {
      verdict.reason += std::ranges::any_of(baselines_.files(), shares_kernel)
                            ? ", and shares only trivial kernels with it"
                            : ", and shares no kernel with it";
    }
    return verdict;
  }
  Verdict verdict = verdict_from(*holder, VerdictKind::kModified,
                                 difference.describe(module.detail.names.size()));
  verdict.nearest = nearest->digest;
  if (const ModuleRecord* listed = holder->find(nearest->digest)) {
    for (const Source& source : listed->sources) {
      if (verdict.nearest_path.empty()) verdict.nearest_path = source.path;
    }
  }
  verdict.traits = traits_of_what_differs(module, difference);
  verdict.changes = std::move(difference.kernels);
  return verdict;
}

void Judge::prepare() const {
  baselines_.prepare();
  // What a library generates is compared with what it ships.
  const auto has_generators = [](const auto& file) { return !file->header().generators.empty(); };
  if (std::ranges::any_of(baselines_.files(), has_generators)) prepare_for_mismatch();
}

void Judge::prepare_for_mismatch() const {
  for (const SharedBaseline& file : baselines_.files()) (void)file->kernels();
}

}  // namespace cuwarden

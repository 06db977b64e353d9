#include "verdict/judge.h"

#include "gpucode/anonymous_names.h"

namespace cuwarden {
namespace {

Verdict verdict_of(VerdictKind kind, const BaselineFile& baseline, std::string reason) {
  Verdict verdict;
  verdict.kind = kind;
  verdict.reason = std::move(reason);
  verdict.workload = baseline.header().workload;
  verdict.baseline = baseline.digest();
  return verdict;
}

Verdict with_evidence(Verdict verdict, const ModuleRecord& module) {
  verdict.kernels = module.detail.names;
  if (verdict.kind != VerdictKind::kModified) verdict.traits = module.traits;
  return verdict;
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

Judge::Judge(Baselines baselines) : baselines_(std::move(baselines)) {
  for (const auto& baseline : baselines_) {
    for (const Revocation& revocation : baseline->revocations()) {
      const Forbidden forbidden{baseline.get(), &revocation};
      revoked_modules_.emplace(revocation.module, forbidden);
      for (const Digest& code : revocation.code) revoked_code_.emplace(code, forbidden);
      for (const Digest& code : revocation.code2) revoked_code_.emplace(code, forbidden);
      // It may have been revoked by its digest alone, in a baseline that did not have it.
      for (const auto& other : baselines_) {
        const ModuleRecord* record = other->find(revocation.module);
        if (record == nullptr) continue;
        for (const Digest& code : record->code_digests()) revoked_code_.emplace(code, forbidden);
      }
    }
  }
}

std::optional<Judge::Known> Judge::look_up(const Digest& digest, Time time) const {
  for (const auto& baseline : baselines_) {
    const ModuleRecord* record = baseline->find(digest);
    if (record == nullptr || !record->is_trusted_at(time)) continue;
    return Known{verdict_of(VerdictKind::kKnown, *baseline, "its digest is in the baseline"),
                 record};
  }
  return std::nullopt;
}

std::optional<Judge::Known> Judge::by_digest(const Digest& digest, Time time) const {
  auto known = look_up(digest, time);
  // Only its bytes can show that a module approved by digest is whole, and has no revoked code.
  if (!known || known->record->is_digest_only() || check_revoked(digest, known->record->images))
    return std::nullopt;
  return known;
}

Verdict Judge::by_contents(const std::optional<Digest>& digest,
                           const Result<ModuleRecord>& contents, Time time, const Caller& caller,
                           std::optional<Origin> origin) const {
  if (digest) {
    if (auto revoked =
            check_revoked(*digest, contents ? contents->images : decltype(contents->images)())) {
      return contents ? with_evidence(std::move(*revoked), *contents) : *revoked;
    }
  }
  if (!contents || !digest) {
    return verdict_of(VerdictKind::kUnreadable, *baselines_.front(),
                      contents ? "it has no digest" : contents.error().message);
  }
  if (auto known = look_up(*digest, time)) return std::move(known->verdict);
  if (auto equivalent = check_equivalent(*contents, time)) return *equivalent;
  return with_evidence(judge_unlisted(*digest, *contents, time, caller, origin), *contents);
}

bool Judge::trusts(const Digest& digest, const ModuleRecord& contents, Time time) const {
  return !check_revoked(digest, contents.images) &&
         (look_up(digest, time) || check_equivalent(contents, time));
}

bool Judge::may_be_generated(const ModuleRecord& contents, std::optional<Origin> origin,
                             const Caller& caller, Time time) const {
  return generator_trust(contents, origin, caller, baselines_, time).holds();
}

bool Judge::has_generators() const {
  return std::any_of(baselines_.begin(), baselines_.end(),
                     [](const auto& baseline) { return !baseline->header().generators.empty(); });
}

void Judge::prepare() const {
  std::call_once(images_indexed_, [this] { index_images(); });
}

void Judge::prepare_for_mismatch() const {
  std::call_once(kernels_indexed_, [this] { index_kernels(); });
}

Verdict Judge::judge_unlisted(const Digest& digest, const ModuleRecord& module, Time time,
                              const Caller& caller, std::optional<Origin> origin) const {
  const GeneratorTrust trust = generator_trust(module, origin, caller, baselines_, time);
  if (!trust.generator) {
    Verdict verdict = explain_mismatch(digest, module, KernelIndex::Among::kAll);
    if (!trust.doubt.empty()) verdict.reason += "; " + trust.doubt;
    return verdict;
  }
  const std::string& kind = trust.approval->kind;
  Verdict verdict =
      verdict_of(VerdictKind::kGenerated, *trust.baseline,
                 kind == kTritonGenerator  ? "the approved Triton compiled it"
                 : kind == kTorchGenerator ? "PyTorch built it for one of its operators"
                                           : "an approved generator loaded it from memory");
  // A library also loads what it ships, which may have been tampered with. Generators reuse names
  // such as "fusion", though, so what they made before is no ground for comparison.
  if (kind.empty() || !trust.holds()) {
    Verdict mismatch = explain_mismatch(digest, module, KernelIndex::Among::kFiles);
    // Without the baseline's kernels, `modified` cannot be ruled out.
    if (mismatch.kind != VerdictKind::kUnknown || !detail_fault_.empty()) {
      verdict = std::move(mismatch);
    } else if (!trust.holds()) {
      verdict = std::move(mismatch);
      verdict.reason = "it comes from an approved generator, but " + trust.doubt;
    }
  }
  verdict.generator = trust.generator;
  verdict.generator_kind = kind;
  return verdict;
}

std::optional<Verdict> Judge::check_revoked(const Digest& digest,
                                            const std::vector<ImageIdentity>& images) const {
  const auto revoked = [](const Forbidden& forbidden, std::string_view what) {
    return verdict_of(VerdictKind::kRevoked, *forbidden.baseline,
                      fmt::format("{} was revoked by {}: {}", what, forbidden.revocation->by,
                                  forbidden.revocation->reason));
  };
  if (const auto found = revoked_modules_.find(digest); found != revoked_modules_.end()) {
    return revoked(found->second, "it");
  }
  for (const ImageIdentity& image : images) {
    if (const Forbidden* forbidden = revocation_of(image))
      return revoked(*forbidden, fmt::format("its {} {}", image.arch, image.kind));
  }
  return std::nullopt;
}

const Judge::Forbidden* Judge::revocation_of(const ImageIdentity& image) const {
  if (revoked_code_.empty()) return nullptr;
  for (const Digest& code : image.code_digests()) {
    if (const auto found = revoked_code_.find(code); found != revoked_code_.end())
      return &found->second;
  }
  if (!image.code2) return nullptr;
  prepare();
  const auto found = revoked_rebuilds_.find(*image.code2);
  return found != revoked_rebuilds_.end() ? &found->second : nullptr;
}

const Judge::TrustedImage* Judge::voucher_for(const ImageIdentity& image, Time time) const {
  for (const Digest& code : image.code_digests()) {
    for (auto [entry, end] = images_.equal_range(code); entry != end; ++entry) {
      const TrustedImage& trusted = entry->second;
      if (vouches_for(*trusted.image, image) && trusted.record->is_trusted_at(time))
        return &trusted;
    }
  }
  return nullptr;
}

std::optional<Verdict> Judge::check_equivalent(const ModuleRecord& module, Time time) const {
  prepare();
  const BaselineFile* decider = nullptr;
  for (const ImageIdentity& image : module.images) {
    const TrustedImage* voucher = voucher_for(image, time);
    if (voucher == nullptr) return std::nullopt;
    if (decider == nullptr) decider = voucher->baseline;
  }
  if (decider == nullptr) return std::nullopt;
  return verdict_of(VerdictKind::kEquivalent, *decider,
                    "its bytes differ, but the code of every image is in the baseline");
}

Verdict Judge::explain_mismatch(const Digest& digest, const ModuleRecord& module,
                                KernelIndex::Among among) const {
  prepare_for_mismatch();
  if (const BaselineFile* holder = holder_of(digest)) {
    return verdict_of(VerdictKind::kUnknown, *holder, "its approval has run out");
  }
  const IndexedModule* nearest = kernels_.nearest(module, among);
  if (nearest == nullptr) {
    return verdict_of(VerdictKind::kUnknown, *baselines_.front(), why_unrelated(module));
  }
  ModuleDifference difference = compare(module, *nearest);
  const BaselineFile& holder = *holder_of(nearest->digest);
  if (difference.is_empty()) {
    return verdict_of(VerdictKind::kUnknown, holder, "the approval of its code has run out");
  }
  Verdict verdict =
      verdict_of(VerdictKind::kModified, holder, difference.describe(module.detail.names.size()));
  verdict.nearest = nearest->digest;
  for (const Source& source : nearest->record->sources) {
    if (verdict.nearest_path.empty()) verdict.nearest_path = source.path;
  }
  verdict.traits = traits_of_what_differs(module, difference);
  verdict.changes = std::move(difference.kernels);
  return verdict;
}

std::string Judge::why_unrelated(const ModuleRecord& module) const {
  if (!detail_fault_.empty())
    return "it is not in the baseline, whose kernels cannot be read: " + detail_fault_;
  if (check_equivalent(module, Time::min())) return "the approval of its code has run out";
  return kernels_.has_any_kernel_of(module)
             ? "it is not in the baseline, and shares only trivial kernels with it"
             : "it is not in the baseline, and shares no kernel with it";
}

const BaselineFile* Judge::holder_of(const Digest& digest) const {
  for (const auto& baseline : baselines_) {
    if (baseline->find(digest) != nullptr) return baseline.get();
  }
  return nullptr;
}

void Judge::index_images() const {
  for (const auto& baseline : baselines_) {
    baseline->for_each_module([&](const Digest&, const ModuleRecord& record) {
      for (const ImageIdentity& image : record.images) {
        for (const Digest& code : image.code_digests())
          images_.emplace(code, TrustedImage{baseline.get(), &record, &image});
        if (!image.code2) continue;
        if (const auto revoked = revoked_code_.find(image.code); revoked != revoked_code_.end())
          revoked_rebuilds_.emplace(*image.code2, revoked->second);
      }
    });
  }
}

void Judge::index_kernels() const {
  for (const auto& baseline : baselines_) {
    const Status read = baseline->for_each_detail(
        [this](const Digest& digest, const ModuleRecord& record, ModuleDetail detail) {
          kernels_.add({digest, &record, std::move(detail)});
        });
    if (!read) detail_fault_ = read.error().message;
  }
  kernels_.finish();
}

}  // namespace cuwarden

#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "baseline/baseline_file.h"
#include "baseline/kernel_index.h"
#include "model/verdict.h"
#include "verdict/generators.h"

namespace cuwarden {

// Gives verdicts against a workload's baselines. It does no I/O, and threads may share it.
class Judge {
 public:
  using Baselines = std::vector<std::shared_ptr<const BaselineFile>>;

  // There must be at least one.
  explicit Judge(Baselines baselines);

  struct Known {
    Verdict verdict;
    const ModuleRecord* record;
  };
  // The verdict, where the digest is enough to give it. This is the path of nearly every load.
  std::optional<Known> by_digest(const Digest& digest, Time time) const;

  // `contents` is what reading the module gave, and `digest` is missing if there were no bytes.
  // A module that was not loaded but found in a file has no `caller` or `origin`.
  Verdict by_contents(const std::optional<Digest>& digest, const Result<ModuleRecord>& contents,
                      Time time, const Caller& caller = {},
                      std::optional<Origin> origin = {}) const;

  // Whether the verdict would be `known` or `equivalent`.
  bool trusts(const Digest& digest, const ModuleRecord& contents, Time time) const;
  // Whether a module that it does not trust could still be `generated`.
  bool may_be_generated(const ModuleRecord& contents, std::optional<Origin> origin,
                        const Caller& caller, Time time) const;
  // Does now what the first call of `trusts` would have to.
  void prepare() const;
  // Does now what the first verdict on an untrusted module would have to.
  void prepare_for_mismatch() const;

  // Whether stock jobs are likely to need both, for code that a library generates.
  bool has_generators() const;

  const Baselines& baselines() const { return baselines_; }
  const std::string& workload() const { return baselines_.front()->header().workload; }

 private:
  struct TrustedImage {
    const BaselineFile* baseline;
    const ModuleRecord* record;
    const ImageIdentity* image;
  };
  struct Forbidden {
    const BaselineFile* baseline;
    const Revocation* revocation;
  };

  std::optional<Known> look_up(const Digest& digest, Time time) const;
  std::optional<Verdict> check_revoked(const Digest& digest,
                                       const std::vector<ImageIdentity>& images) const;
  const Forbidden* revocation_of(const ImageIdentity& image) const;
  const TrustedImage* voucher_for(const ImageIdentity& image, Time time) const;
  std::optional<Verdict> check_equivalent(const ModuleRecord& module, Time time) const;
  Verdict judge_unlisted(const Digest& digest, const ModuleRecord& module, Time time,
                         const Caller& caller, std::optional<Origin> origin) const;
  Verdict explain_mismatch(const Digest& digest, const ModuleRecord& module,
                           KernelIndex::Among among) const;
  std::string why_unrelated(const ModuleRecord& module) const;
  const BaselineFile* holder_of(const Digest& digest) const;
  void index_images() const;
  void index_kernels() const;

  Baselines baselines_;
  std::unordered_map<Digest, Forbidden, DigestHash> revoked_modules_;
  std::unordered_map<Digest, Forbidden, DigestHash> revoked_code_;

  // Built at first need, so that a clean run never pays for them.
  mutable std::once_flag images_indexed_;
  mutable std::unordered_multimap<Digest, TrustedImage, DigestHash> images_;
  // The code2 digests of images that are revoked by their code1 digest, as older releases did it.
  mutable std::unordered_map<Digest, Forbidden, DigestHash> revoked_rebuilds_;
  mutable std::once_flag kernels_indexed_;
  mutable KernelIndex kernels_;
  mutable std::string detail_fault_;
};

}  // namespace cuwarden

#pragma once

#include "baseline/editions.h"

namespace cuwarden {

// What a set of baselines says of one module.
struct Listing {
  enum class Kind {
    kAbsent,
    // From best to worst:
    kTrusted,
    kExpired,               // Only approvals that have run out list it.
    kOnlyInRevokedModules,  // Its images are not revoked, but every module that has them is.
    kRevoked,
  };

  Kind kind = Kind::kAbsent;
  bool is_by_code = false;  // The baseline has other bytes with the same code.
  const BaselineFile* baseline = nullptr;
  const ModuleRecord* record = nullptr;
  const Revocation* revocation = nullptr;
  const ImageIdentity* revoked_image = nullptr;  // Null if the module's own digest is revoked.
};

// Baselines that count together: the one definition of what is trusted and what is revoked. It does
// no I/O, and threads may share it.
class BaselineSet {
 public:
  // It leaves out the editions that another of them replaces.
  explicit BaselineSet(std::vector<SharedBaseline> files);

  const std::vector<SharedBaseline>& files() const { return files_; }
  const std::set<std::string>& workloads() const { return workloads_; }
  // "train", or "base + train".
  std::string describe_workloads() const;

  // Without `contents` it finds no rebuilds, and knows the module's images only if it lists them.
  // With `only`, no other file's modules count, though all revocations do.
  Listing look_up(const Digest& digest, const ModuleRecord* contents, Time time,
                  const BaselineFile* only = nullptr) const;
  // `look_up` gives only one revocation.
  std::set<std::string> workloads_that_revoke(const Digest& digest,
                                              const ModuleRecord* contents) const;
  bool is_revoked(const Digest& digest) const { return revoked_modules_.contains(digest); }
  bool has_revocations() const { return !revoked_modules_.empty(); }
  bool has_revoked_code() const { return !revoked_code_.empty(); }
  // Does now what the first search for a rebuild would have to.
  void prepare() const;

 private:
  using Revocations = std::multimap<Digest, Listing>;

  void revoke_rebuilds(const Digest& code, const Listing& revoked);
  std::optional<Listing> revocation_of(const Digest& digest, const ModuleRecord* record) const;
  Listing look_up_image(const ImageIdentity& image, Time time, const BaselineFile* only) const;
  Listing look_up_code(const ModuleRecord& module, Time time, const BaselineFile* only) const;

  std::vector<SharedBaseline> files_;
  std::set<std::string> workloads_;
  Revocations revoked_modules_;
  Revocations revoked_code_;
};

}  // namespace cuwarden

#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/sha256.h"
#include "model/trait.h"

namespace cuwarden {

enum class VerdictKind {
  kKnown,
  kEquivalent,
  kModified,
  kUnknown,
  kUnreadable,
  kRevoked,
  kGenerated
};

inline constexpr std::array<std::string_view, 7> kVerdictNames = {
    "known", "equivalent", "modified", "unknown", "unreadable", "revoked", "generated"};

inline std::string_view name_of(VerdictKind kind) {
  return kVerdictNames.at(static_cast<size_t>(kind));
}

inline bool is_finding(VerdictKind kind) {
  return kind != VerdictKind::kKnown && kind != VerdictKind::kEquivalent &&
         kind != VerdictKind::kGenerated;
}

// Kernels by their mangled names.
struct KernelChanges {
  std::vector<std::string> changed;
  std::vector<std::string> added;
  std::vector<std::string> removed;
};

// A baseline that lists a module, though it does not apply to the job.
struct Holding {
  std::string workload;
  Digest baseline{};
  std::string package;
  std::string version;
};

struct Verdict {
  VerdictKind kind = VerdictKind::kUnknown;
  std::string reason;
  std::string workload;
  Digest baseline{};  // The baseline that decided, or else the first one.

  // For findings: what the module holds.
  std::vector<std::string> kernels;
  std::vector<MiningTrait> traits;
  // The digest of the approved generator that it comes from, and the kind of that approval.
  std::optional<Digest> generator;
  std::string generator_kind;
  // For `modified`: the baseline module that it is most like, and how it differs.
  std::optional<Digest> nearest;
  std::string nearest_path;
  KernelChanges changes;
  // An event lists only the first few kernels. In one that was read back, these count the rest.
  struct {
    uint64_t kernels = 0, changed = 0, added = 0, removed = 0;
  } omitted;

  std::string shared;           // The workload of the shared baseline that decided, if one did.
  bool is_host_driver = false;  // It is `known` for lying in one of the host's driver libraries.
  std::optional<Holding> holder;
  std::set<std::string> revoked_by;  // Workloads. It serves enforcement, and is in no event.
};

}  // namespace cuwarden

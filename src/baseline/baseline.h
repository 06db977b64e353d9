#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/timestamp.h"
#include "gpucode/module.h"
#include "gpucode/triton_marks.h"
#include "model/generator.h"
#include "model/trait.h"

namespace cuwarden {

inline constexpr std::string_view kLearned = "learn";
inline constexpr std::string_view kScanned = "scan";
inline constexpr std::string_view kApproved = "approve";

// Why a module or a generator is in a baseline.
struct Source {
  std::string how;
  std::string path;  // Empty if it came from memory that no file backs.
  std::string package;
  std::string version;
  // For approvals:
  std::string by;
  std::string reason;
  std::optional<Time> until;
  // For generators:
  std::string kind;
  std::set<std::string> assemblers;  // The versions of Triton's ptxas.

  bool holds_at(Time time) const { return !until || time <= *until; }
  auto operator<=>(const Source&) const = default;
};

// Of a module, or of a generator library by the digest of its file.
using Approval = std::pair<Digest, Source>;

// A file with GPU code that differs from its package's record of it, by the digest that it has now.
using AlteredFile = std::pair<Digest, Source>;

// Kernel detail only explains, so its digests are short.
struct KernelRecord {
  uint32_t name;  // An index into the module's names.
  Substance substance;
  uint64_t digest;
};

struct ImageDetail {
  ImageParts parts;
  std::vector<KernelRecord> kernels;  // Sorted by name, and then by digest.
};

struct ModuleDetail {
  std::vector<std::string> names;   // Stable names, sorted. The images share them.
  std::vector<ImageDetail> images;  // In the order of the record's images.
};

struct ModuleRecord {
  Format format = Format::kOther;
  uint64_t size = 0;
  std::vector<ImageIdentity> images;
  std::set<Source> sources;
  std::set<Digest> packed;  // The digests of zstd frames that are known to hold it.
  ModuleDetail detail;      // Empty while only a file's trust records have been read.
  std::vector<MiningTrait> traits;
  std::optional<TritonMarks> triton;  // Only of a module that is being judged; never stored.
  // Only then are its traits stored. In a baseline, no traits mean nothing without this.
  bool was_searched = false;

  // Adds what a search found, under stable names and in order.
  void add_searched_traits(const std::vector<MiningTrait>& found);

  // True if it was approved by its digest, without its bytes at hand.
  bool is_digest_only() const { return format == Format::kOther; }
  // Of the images that hold code. The others are alike across unrelated modules, and do no harm.
  std::set<Digest> code_digests() const;
  std::set<Digest> code2_digests() const;
  // False once it rests only on approvals that have run out.
  bool is_trusted_at(Time time) const;
  bool came_from_file() const;
  // Those with code that no search for mining traits can read, such as NVVM IR. It needs `detail`.
  size_t count_opaque_images() const;
};

// Forbids a module, and any other that has one of its images of code.
struct Revocation {
  Digest module{};
  std::set<Digest> code;
  std::string by;
  std::string reason;
  std::set<Digest> code2;

  auto operator<=>(const Revocation&) const = default;
};

// How the release starts that `baseline revoke` gives to a baseline that it makes.
inline constexpr std::string_view kDenyListRelease = "deny-list-";

struct BaselineHeader {
  std::string workload;
  std::string release;
  std::optional<uint64_t> serial;
  std::optional<Time> expires;
  std::set<std::string> drivers;
  std::set<std::string> gpus;
  std::set<std::string> incomplete;  // Each reason why modules may be missing.
  std::set<Approval> generators;
  std::set<AlteredFile> altered_files;

  bool is_deny_list() const { return release.starts_with(kDenyListRelease); }
  bool has_expired(Time time) const { return expires && *expires < time; }
  bool has_altered_file(const Digest& digest) const;
};

struct Baseline {
  BaselineHeader header;
  std::map<Digest, ModuleRecord> modules;
  std::set<Revocation> revocations;

  // For a module that is there already, it adds the sources, and what an older release left out.
  void add(const Digest& digest, ModuleRecord record);
  // One that differs from an earlier one only in its code2 digests is joined with it.
  void add(Revocation revocation);
  // Adds all that `other` holds, but keeps this one's name, release, serial and expiry.
  void absorb(Baseline other);
};

ModuleRecord record_of(const Module& module);

// A workload's name must also be valid as the value of a Kubernetes label.
Status check_workload_name(std::string_view name);

}  // namespace cuwarden

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/sha256.h"
#include "model/format.h"

namespace cuwarden {

// These name the canonical forms of docs/code-digest.md. Any change to a form needs a new name.
inline constexpr std::string_view kCodeScheme = "code1";
inline constexpr std::string_view kCode2Scheme = "code2";

inline constexpr std::string_view kCubinKind = "cubin";
inline constexpr std::string_view kPtxKind = "ptx";

// An empty kernel only returns, and a trivial one has a handful of instructions.
enum class Substance : uint8_t { kEmpty, kTrivial, kSubstantial };

struct Kernel {
  std::string name;  // Mangled, as the image has it.
  Digest digest{};
  Substance substance = Substance::kSubstantial;
};

// What trust in an image rests on.
struct ImageIdentity {
  std::string kind;
  std::string arch;
  Digest code{};
  // The digest of its fatbin entry's flags and options. A bare cubin or PTX has none.
  std::optional<Digest> settings;
  // It has instructions, or is opaque and so may have.
  bool holds_code = true;
  // Only where a rule of code2 applies, and never in a baseline from before that scheme.
  std::optional<Digest> code2;

  // The code digest of each scheme that it has. No digest of one scheme equals one of the other.
  std::vector<Digest> code_digests() const {
    return code2 ? std::vector{code, *code2} : std::vector{code};
  }
  bool has_code_of(const ImageIdentity& other) const {
    return code == other.code || (code2 && code2 == other.code2);
  }
  bool operator==(const ImageIdentity&) const = default;
};

// Short digests of two parts of the canonical form, to say which kind of thing differs between two
// images. The third part is their data. Both are 0 where an image was hashed as stored.
struct ImageParts {
  uint64_t instructions = 0;
  uint64_t attributes = 0;
  // The next two are no parts of that form, and older baselines lack them.
  std::optional<uint64_t> functions;   // Of device functions in any order, and 0 if there are none.
  std::optional<uint64_t> directives;  // Of what PTX declares besides variables.
};

struct Image {
  ImageIdentity identity;
  std::optional<Digest> digest;  // Only if asked for, as it doubles the work.
  uint64_t size = 0;
  bool canonical = false;  // False if the code digest is over the bytes as stored.
  ImageParts parts;
  std::vector<Kernel> kernels;
};

struct Module {
  Format format = Format::kOther;
  uint64_t size = 0;
  std::vector<Image> images;
};

}  // namespace cuwarden

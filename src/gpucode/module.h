#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/sha256.h"
#include "model/format.h"

namespace cuwarden {

// Names the canonical form of docs/code-digest.md. Any change to that form needs a new name.
inline constexpr std::string_view kCodeScheme = "code1";

inline constexpr std::string_view kCubinKind = "cubin";
inline constexpr std::string_view kPtxKind = "ptx";

struct Kernel {
  std::string name;  // Mangled, as the image has it.
  Digest digest{};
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

  bool operator==(const ImageIdentity&) const = default;
};

// Short digests of two parts of the canonical form, to say which kind of thing differs between two
// images. The third part is their data. Both are 0 where an image was hashed as stored.
struct ImageParts {
  uint64_t instructions = 0;
  uint64_t attributes = 0;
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

#pragma once

#include "gpucode/cubin.h"
#include "gpucode/module.h"

namespace cuwarden {

struct CanonicalDigests {
  Digest code{};
  ImageParts parts;
};

// The canonical form of docs/code-digest.md, or nothing if the cubin is irregular.
// `instructions` holds, by index, the digest of each section of code.
std::optional<CanonicalDigests> canonical_digests(const Cubin& cubin,
                                                  const std::vector<Digest>& instructions);

// The digest of the scheme code2, or nothing if none of that scheme's own rules applies.
std::optional<Digest> code2_digest(const Cubin& cubin, const std::vector<Digest>& instructions,
                                   const std::vector<Kernel>& kernels);

}  // namespace cuwarden

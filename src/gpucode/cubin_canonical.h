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

}  // namespace cuwarden

#pragma once

#include "base/bytes.h"

namespace cuwarden {

enum class Signature { kFatbin, kElf, kZstd, kPtxVersion };

struct SignatureHit {
  size_t offset;
  Signature signature;
};

// The first place at or after `from` where a module could start, in one pass for all formats.
std::optional<SignatureHit> find_signature(Bytes file, size_t from);

}  // namespace cuwarden

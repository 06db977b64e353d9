#pragma once

#include "base/sha256.h"

namespace cuwarden {

// The first and the last digest that start with these hex digits.
inline std::pair<Digest, Digest> digests_that_start(std::string_view hex) {
  const auto filled_with = [&](char digit) {
    std::string text(hex);
    text.resize(2 * sizeof(Digest), digit);
    Digest digest{};
    from_hex(text, digest.data(), digest.size());
    return digest;
  };
  return {filled_with('0'), filled_with('f')};
}

}  // namespace cuwarden

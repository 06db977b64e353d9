#pragma once

#include <emmintrin.h>

#include <array>

#include "base/bytes.h"

namespace cuwarden {

struct SearchHit {
  size_t offset;
  size_t needle;  // Its index.
};

inline __m128i load_block(const char* at) {
  return _mm_loadu_si128(reinterpret_cast<const __m128i*>(at));
}

inline __m128i bytes_equal(__m128i block, char value) {
  return _mm_cmpeq_epi8(block, _mm_set1_epi8(value));
}

// The first of several needles, each of four bytes or more, in one pass over `haystack`.
template <const auto& kNeedles>
std::optional<SearchHit> search_any(Bytes haystack, size_t from) {
  constexpr size_t kBlock = sizeof(__m128i);
  constexpr size_t kFourth = 3;
  for (size_t block = from; block < haystack.size(); block += kBlock) {
    unsigned candidates = (1U << std::min(kBlock, haystack.size() - block)) - 1;
    if (haystack.size() - block >= kBlock + kFourth) {
      const __m128i first = load_block(haystack.data() + block);
      const __m128i fourth = load_block(haystack.data() + block + kFourth);
      __m128i any = _mm_setzero_si128();
#pragma GCC unroll 8
      for (const Bytes needle : kNeedles) {
        any |= bytes_equal(first, needle[0]) & bytes_equal(fourth, needle[kFourth]);
      }
      candidates = _mm_movemask_epi8(any);
    }
    for (; candidates != 0; candidates &= candidates - 1) {
      const size_t at = block + __builtin_ctz(candidates);
      for (size_t needle = 0; needle < kNeedles.size(); ++needle) {
        if (haystack.substr(at).starts_with(kNeedles[needle])) return SearchHit{at, needle};
      }
    }
  }
  return std::nullopt;
}

}  // namespace cuwarden

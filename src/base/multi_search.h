#pragma once

#include <immintrin.h>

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

// Passes over the bytes in which no needle has its first and its fourth byte, at the speed of
// memory.
template <const auto& kNeedles>
[[gnu::target("avx2")]] size_t skip_with_avx2(Bytes haystack, size_t from) {
  constexpr size_t kLine = 2 * sizeof(__m256i);
  // The processor does not fetch ahead into the next page by itself.
  constexpr size_t kFetchAhead = 2048;
  for (; haystack.size() - from >= kLine + kFetchAhead; from += kLine) {
    __builtin_prefetch(haystack.data() + from + kFetchAhead);
    __m256i any = _mm256_setzero_si256();
#pragma GCC unroll 2
    for (size_t at = from; at < from + kLine; at += sizeof(__m256i)) {
      const __m256i first =
          _mm256_loadu_si256(reinterpret_cast<const __m256i*>(haystack.data() + at));
      const __m256i fourth =
          _mm256_loadu_si256(reinterpret_cast<const __m256i*>(haystack.data() + at + 3));
#pragma GCC unroll 8
      for (const Bytes needle : kNeedles) {
        any |= _mm256_cmpeq_epi8(first, _mm256_set1_epi8(needle[0])) &
               _mm256_cmpeq_epi8(fourth, _mm256_set1_epi8(needle[3]));
      }
    }
    if (_mm256_movemask_epi8(any) != 0) break;
  }
  return from;
}

// The first of several needles, each of four bytes or more, in one pass over `haystack`.
template <const auto& kNeedles>
std::optional<SearchHit> search_any(Bytes haystack, size_t from) {
  constexpr size_t kBlock = sizeof(__m128i);
  constexpr size_t kFourth = 3;
  constexpr size_t kSkipEvery = 4 * kBlock;
  const bool has_avx2 = __builtin_cpu_supports("avx2") != 0;
  for (size_t block = from; block < haystack.size(); block += kBlock) {
    if (has_avx2 && (block - from) % kSkipEvery == 0)
      block = skip_with_avx2<kNeedles>(haystack, block);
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

#pragma once

// Tests of 16 bytes of text at once. A byte of the result is all ones where the test holds.

#include "base/multi_search.h"

namespace cuwarden {

// `first` and `last` are printable ASCII.
inline __m128i bytes_between(__m128i block, char first, char last) {
  return _mm_cmpgt_epi8(block, _mm_set1_epi8(static_cast<char>(first - 1))) &
         _mm_cmplt_epi8(block, _mm_set1_epi8(static_cast<char>(last + 1)));
}

inline __m128i letters_and_digits(__m128i block) {
  const __m128i lower_case = block | _mm_set1_epi8('a' - 'A');
  return bytes_between(lower_case, 'a', 'z') | bytes_between(block, '0', '9');
}

}  // namespace cuwarden

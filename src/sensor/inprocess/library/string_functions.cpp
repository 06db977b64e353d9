// What the compiler and string_view call on their own. The symbols stay hidden in the library.

#include <emmintrin.h>

#include <cstddef>
#include <cstdint>

extern "C" {

void* memcpy(void* to, const void* from, size_t size) {
  for (size_t i = 0; i < size; ++i) static_cast<char*>(to)[i] = static_cast<const char*>(from)[i];
  return to;
}

void* memset(void* to, int value, size_t size) {
  for (size_t i = 0; i < size; ++i) static_cast<char*>(to)[i] = static_cast<char>(value);
  return to;
}

int memcmp(const void* left, const void* right, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    const int difference =
        static_cast<const uint8_t*>(left)[i] - static_cast<const uint8_t*>(right)[i];
    if (difference != 0) return difference;
  }
  return 0;
}

size_t strlen(const char* text) {
  size_t size = 0;
  while (text[size] != '\0') ++size;
  return size;
}

// This one finds the end of PTX, which can be many megabytes away.
void* memchr(const void* start, int value, size_t size) {
  const char* at = static_cast<const char*>(start);
  const char* const end = at + size;
  const __m128i wanted = _mm_set1_epi8(static_cast<char>(value));
  const auto matches = [&](int block) {
    return _mm_cmpeq_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i*>(at) + block), wanted);
  };
  while (end - at >= 64 &&
         _mm_movemask_epi8(matches(0) | matches(1) | matches(2) | matches(3)) == 0)
    at += 64;
  for (; at != end; ++at) {
    if (*at == static_cast<char>(value)) return const_cast<char*>(at);
  }
  return nullptr;
}

}  // extern "C"

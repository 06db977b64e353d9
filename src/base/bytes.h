#pragma once

// Every untrusted byte is reached through these functions, which check bounds and overflow.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace cuwarden {

using Bytes = std::string_view;

inline std::optional<Bytes> slice(Bytes bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) return std::nullopt;
  return bytes.substr(offset, size);
}

template <class T>
std::optional<T> read_at(Bytes bytes, uint64_t offset) {
  static_assert(std::is_trivially_copyable_v<T>);
  const auto part = slice(bytes, offset, sizeof(T));
  if (!part) return std::nullopt;
  T value;
  std::memcpy(&value, part->data(), sizeof(T));
  return value;
}

// Calls `visit` with each whole T in `bytes`.
template <class T, class Visit>
void for_each_record(Bytes bytes, Visit visit) {
  for (uint64_t offset = 0; const auto record = read_at<T>(bytes, offset); offset += sizeof(T)) {
    visit(*record);
  }
}

template <class T>
Bytes bytes_of(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

inline bool all_zero(Bytes bytes) {
  // Each byte is compared with the next, which memcmp does many at a time.
  return bytes.empty() ||
         (bytes[0] == '\0' && bytes.substr(1) == bytes.substr(0, bytes.size() - 1));
}

inline Bytes up_to_nul(Bytes bytes) {
  return bytes.substr(0, bytes.find('\0'));
}

// Like Bytes::find, but does not crawl where the needle's first byte is common.
inline size_t search(Bytes haystack, Bytes needle, size_t from = 0) {
  if (from >= haystack.size()) return Bytes::npos;
  const void* hit =
      memmem(haystack.data() + from, haystack.size() - from, needle.data(), needle.size());
  return hit != nullptr ? static_cast<const char*>(hit) - haystack.data() : Bytes::npos;
}

}  // namespace cuwarden

#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cuwarden {

bool is_ascii(std::string_view text);

// Replaces each byte that is not part of valid UTF-8 with U+FFFD.
std::string valid_utf8(std::string_view text);

// Makes hostile text safe for one line of a terminal: control characters, marks that reorder text
// and invalid bytes become \xNN.
std::string printable(std::string_view text);

// For JSON text that is valid UTF-8: the same characters become \uXXXX, unless they are ASCII.
std::string escape_steering_in_json(std::string_view json);

// Cuts `text` to about `limit` bytes, ending in "...".
std::string shorten(std::string_view text, size_t limit);

// "1 kernel", "2 kernels"
std::string counted(uint64_t count, std::string_view noun);

// Empty pieces are left out.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);

template <class Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string joined;
  std::string_view before;
  for (const auto& part : parts) {
    joined.append(before).append(part);
    before = separator;
  }
  return joined;
}

// Fails unless all of `text` is the number.
template <class T>
std::optional<T> parse_number(std::string_view text, int base = 10) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

inline bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

inline bool is_word_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

inline bool consists_of(std::string_view text, std::string_view allowed) {
  return !text.empty() && text.find_first_not_of(allowed) == std::string_view::npos;
}

// Removes `prefix` if `text` starts with it.
inline bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// One word for a shell, on one line, whatever the text holds.
std::string shell_word(std::string_view text);

}  // namespace cuwarden

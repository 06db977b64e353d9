#include "base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace cuwarden {
namespace {

struct Character {
  char32_t value;
  size_t size;
};

std::optional<Character> first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return Character{lead, 1};
  if (lead < 0xC2 || lead > 0xF4) return std::nullopt;
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (text.size() < size) return std::nullopt;
  char32_t value = lead & (0x7FU >> size);
  for (const char next : text.substr(1, size - 1)) {
    if ((next & 0xC0) != 0x80) return std::nullopt;
    value = value << 6 | (next & 0x3F);
  }
  const bool overlong = (size == 3 && value < 0x800) || (size == 4 && value < 0x10000);
  if (overlong || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF)) return std::nullopt;
  return Character{value, size};
}

bool steers_terminal(char32_t c) {
  return c < 0x20 || (c >= 0x7F && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) ||
         (c >= 0x2066 && c <= 0x2069);
}

}  // namespace

bool is_ascii(std::string_view text) {
  uint8_t seen = 0;
  for (const char c : text) seen |= static_cast<uint8_t>(c);
  return seen < 0x80;
}

std::string valid_utf8(std::string_view text) {
  if (is_ascii(text)) return std::string(text);
  std::string valid;
  while (!text.empty()) {
    const auto character = first_character(text);
    valid += character ? text.substr(0, character->size) : "\xEF\xBF\xBD";
    text.remove_prefix(character ? character->size : 1);
  }
  return valid;
}

std::string printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }))
    return std::string(text);
  std::string safe;
  while (!text.empty()) {
    const auto character = first_character(text);
    const bool plain = character && !steers_terminal(character->value);
    if (plain) {
      safe += text.substr(0, character->size);
    } else {
      safe += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    }
    text.remove_prefix(plain ? character->size : 1);
  }
  return safe;
}

std::string escape_steering_in_json(std::string_view json) {
  std::string safe;
  while (!json.empty()) {
    const Character character = first_character(json).value_or(Character{0, 1});
    if (character.size > 1 && steers_terminal(character.value)) {
      safe += fmt::format("\\u{:04x}", static_cast<uint32_t>(character.value));
    } else {
      safe += json.substr(0, character.size);
    }
    json.remove_prefix(character.size);
  }
  return safe;
}

std::string shorten(std::string_view text, size_t limit) {
  if (text.size() <= limit) return std::string(text);
  while (limit > 0 && (text[limit] & 0xC0) == 0x80) --limit;
  return std::string(text.substr(0, limit)) + "...";
}

std::string counted(uint64_t count, std::string_view noun) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  // find_first_of calls memchr for each byte, which takes seconds on a package's large records.
  std::array<bool, 256> table{};
  for (const char c : separators) table[static_cast<unsigned char>(c)] = true;
  const auto is_separator = [&](char c) { return table[static_cast<unsigned char>(c)]; };

  std::vector<std::string_view> pieces;
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); (at = std::find_if_not(at, end, is_separator)) != end;) {
    const char* const piece_end = std::find_if(at, end, is_separator);
    pieces.emplace_back(at, piece_end);
    at = piece_end;
  }
  return pieces;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char c) {
    return is_word_character(c) || std::string_view("-+=./:,@%").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);
  if (text.find('\'') == std::string_view::npos && printable(text) == text)
    return fmt::format("'{}'", text);
  // A shell that lacks $'...' still sees one quoted word, as no quote is left inside.
  std::string escaped;
  for (const char c : text) {
    escaped += c == '\\' ? "\\x5c" : c == '\'' ? "\\x27" : std::string(1, c);
  }
  return fmt::format("$'{}'", printable(escaped));
}

}  // namespace cuwarden

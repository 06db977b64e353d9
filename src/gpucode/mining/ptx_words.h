#pragma once

// The words of PTX statements: names, numbers, opcodes, guards and labels.

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/text.h"

namespace cuwarden {

// Takes the next word off `text`. It gives nothing, and stays there, at the semicolon that ends the
// statement or at `stop`.
std::string_view take_ptx_word(std::string_view& text, char stop = ';');

// An integer in any of PTX's spellings. Callers should flatten it: GCC returns an optional through
// memory, which costs more than reading a short number.
inline std::optional<uint64_t> parse_ptx_integer(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  if (text.empty() || !is_digit(text.front())) return std::nullopt;
  if (text.ends_with('U')) text.remove_suffix(1);
  int base = 10;
  if (text.size() > 1 && text[0] == '0') {
    base = text[1] == 'x' || text[1] == 'X' ? 16 : text[1] == 'b' || text[1] == 'B' ? 2 : 8;
    if (base != 8) text.remove_prefix(2);
  }
  const auto number =
      base == 10 ? parse_number<uint64_t>(text) : parse_number<uint64_t>(text, base);
  return number && negative ? 0 - *number : number;
}

}  // namespace cuwarden

#include "base/spelling.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

namespace cuwarden {
namespace {

size_t edit_distance(std::string_view typed, std::string_view word) {
  std::vector<size_t> row(word.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : typed) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (std::tolower(letter) == word[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string> nearest_spelling(std::string_view typed,
                                            const std::vector<std::string>& words) {
  const auto nearest = std::ranges::min_element(
      words, {}, [&](const std::string& word) { return edit_distance(typed, word); });
  if (nearest == words.end()) return std::nullopt;
  if (edit_distance(typed, *nearest) > std::max<size_t>(2, typed.size() / 2)) return std::nullopt;
  return *nearest;
}

}  // namespace cuwarden

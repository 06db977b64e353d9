#include "gpucode/mining/ptx_words.h"

#include "gpucode/byte_classes.h"

namespace cuwarden {
namespace {

bool is_in_word(char c) {
  static constexpr auto kInWord = [] {
    std::array<bool, 256> table{};
    for (const char member : std::string_view("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                              "0123456789_%$.-@!:"))
      table[static_cast<uint8_t>(member)] = true;
    return table;
  }();
  return kInWord[static_cast<uint8_t>(c)];
}

// How many of the commonest characters of words stand at `at`, up to a block of them. A loop over
// them would mispredict the end of nearly every word.
size_t common_run(std::string_view text, size_t at) {
  if (text.size() - at < sizeof(__m128i)) return 0;
  const __m128i block = load_block(text.data() + at);
  const __m128i common = letters_and_digits(block) | bytes_between(block, '$', '%') |
                         bytes_equal(block, '.') | bytes_equal(block, '_');
  return __builtin_ctz(~_mm_movemask_epi8(common));
}

}  // namespace

std::string_view take_ptx_word(std::string_view& text, char stop) {
  size_t start = 0;
  while (start < text.size() && !is_in_word(text[start]) && text[start] != ';' &&
         text[start] != stop)
    ++start;
  size_t end = start + common_run(text, start);
  while (end < text.size() && is_in_word(text[end])) {
    const bool ends_label = text[end] == ':' && text[start] != '.' &&
                            !text.substr(end).starts_with("::") &&
                            (end == start || text[end - 1] != ':');
    ++end;
    if (ends_label) break;
  }
  const std::string_view word(text.data() + start, end - start);
  text.remove_prefix(end);
  return word;
}

}  // namespace cuwarden

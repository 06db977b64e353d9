#include "gpucode/mining/ptx_screen.h"

#include "base/text.h"
#include "gpucode/byte_classes.h"
#include "gpucode/mining/hash_constants.h"
#include "gpucode/mining/ptx_words.h"

namespace cuwarden {
namespace {

constexpr std::array<std::string_view, 2> kXorOpcodes = {"xor.b", "lop3."};

// In characters. No constant of a hash function is shorter than Groestl's -6121.
constexpr size_t kMinConstantSize = 5;

bool is_letter_or_digit(char c) {
  return is_word_character(c) && c != '_';
}

// Takes "xor.b32 %r1, %r2, 7" off `text`. Any other spelling is left to PtxBody.
bool take_xor_with_literal(std::string_view& text) {
  const auto take_register = [&] {
    return text.starts_with(" %") && !take_ptx_word(text).empty() && consume(text, ",");
  };
  return take_ptx_word(text).starts_with("xor") && take_register() && take_register() &&
         parse_ptx_integer(take_ptx_word(text));
}

bool may_xor_variables(std::string_view body) {
  while (const auto opcode = search_any<kXorOpcodes>(body, 0)) {
    body.remove_prefix(opcode->offset);
    if (!take_xor_with_literal(body)) return true;
  }
  return false;
}

// One bit for each byte of the block at `at` where a number that is long enough may start.
unsigned long_number_starts(std::string_view text, size_t at) {
  const char* const block = text.data() + at;
  const __m128i first = load_block(block);
  __m128i starts = bytes_equal(first, '-') |
                   (bytes_between(first, '0', '9') & ~letters_and_digits(load_block(block - 1)));
#pragma GCC unroll 8
  for (size_t i = 1; i < kMinConstantSize; ++i) starts &= letters_and_digits(load_block(block + i));
  return _mm_movemask_epi8(starts);
}

// All that PtxBody would find, and perhaps more.
[[gnu::flatten]] HashConstants possible_constants(std::string_view body) {
  HashConstants constants;
  const auto add_number_at = [&](size_t at) {
    size_t end = at + 1;
    while (end < body.size() && is_letter_or_digit(body[end])) ++end;
    if (const auto number = parse_ptx_integer(body.substr(at, end - at)))
      constants.add_number(*number);
  };
  size_t at = 1;  // No body starts with an operand.
  for (; at + sizeof(__m128i) + kMinConstantSize <= body.size(); at += sizeof(__m128i)) {
    for (unsigned starts = long_number_starts(body, at); starts != 0; starts &= starts - 1)
      add_number_at(at + __builtin_ctz(starts));
  }
  for (; at < body.size(); ++at) add_number_at(at);
  return constants;
}

}  // namespace

bool may_have_own_sign(std::string_view body) {
  return may_xor_variables(body) || !possible_constants(body).names().empty();
}

}  // namespace cuwarden

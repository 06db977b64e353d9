#include "gpucode/substance.h"

namespace cuwarden {
namespace {

// Enough to fill or copy an array, with its bounds check.
constexpr size_t kMaxTrivialInstructions = 20;

// From sm_70 on. Older code is counted in the same unit.
constexpr size_t kInstructionSize = 16;
// It sets up the stack, exits and branches to itself. Some targets add one more.
constexpr size_t kMaxEmptySassInstructions = 4;
constexpr size_t kMaxPaddedTrivialSize = 1024;

Substance substance_of(size_t instructions, size_t most_when_empty) {
  if (instructions <= most_when_empty) return Substance::kEmpty;
  return instructions <= kMaxTrivialInstructions ? Substance::kTrivial : Substance::kSubstantial;
}

}  // namespace

Substance substance_of_sass(Bytes code) {
  if (code.size() > kMaxPaddedTrivialSize) return Substance::kSubstantial;
  if (code.size() < kInstructionSize) return Substance::kEmpty;
  // Code is padded with one NOP, repeated.
  const Bytes padding = code.substr(code.size() - kInstructionSize);
  while (code.ends_with(padding)) code.remove_suffix(kInstructionSize);
  return substance_of(code.size() / kInstructionSize, kMaxEmptySassInstructions);
}

Substance substance_of_ptx(std::string_view body) {
  size_t instructions = 0;
  for (size_t end = body.find(';'); end != Bytes::npos && instructions <= kMaxTrivialInstructions;
       end = body.find(';')) {
    const std::string_view statement = body.substr(0, end);
    body.remove_prefix(end + 1);
    const size_t start = statement.find_first_not_of("{} \n");
    if (start == Bytes::npos || statement[start] == '.') continue;
    // The work may all be in the function that it calls.
    if (statement.substr(start).starts_with("call")) return Substance::kSubstantial;
    ++instructions;
  }
  return substance_of(instructions, 1);
}

}  // namespace cuwarden

#pragma once

#include "gpucode/mining/mixing.h"

namespace cuwarden {

// In the field for an instruction's predicate, on every architecture that is decoded.
inline constexpr uint64_t kNoPredicate = 7;

// NVIDIA does not document these encodings. The tests compile for each generation.
struct SassWord {
  uint64_t low;
  uint64_t high;

  // These bound what decode_volta can make of a word, at a fraction of its cost.
  static constexpr unsigned kMaxTargets = 4;
  uint8_t target_field() const { return low >> 16; }
  std::array<uint8_t, 3> input_fields() const {
    return {static_cast<uint8_t>(low >> 24), static_cast<uint8_t>(low >> 32),
            static_cast<uint8_t>(high)};
  }
  // Moves, selections, IADD, IMAD.WIDE and loads may set several registers.
  unsigned most_targets() const {
    constexpr uint64_t kSetPairs = 1ULL << 0x02 | 1ULL << 0x07 | 1ULL << 0x25 | 1ULL << 0x35;
    return may_be_load() ? kMaxTargets : 1 + (kSetPairs >> (low & 63) & 1);
  }
  uint32_t literal() const { return low >> 32; }
  bool has_wide_literal() const { return (low & 0xF7F) == 0x402; }  // MOV or UMOV, of 64 bits.
  bool is_logic() const { return (low & 0x1FF) == 0x012; }
  uint8_t logic_table() const { return high >> 8; }
  bool is_branch() const { return (low & 0x1FF) == 0x147; }  // BRA
  bool is_jump() const { return is_branch() && (low >> 12 & 0xF) == kNoPredicate; }
  bool may_be_load() const { return (low & 0x1FF) >= 0x166; }
};

Instruction decode_volta(SassWord word);    // sm_70 and later.
Instruction decode_maxwell(uint64_t word);  // sm_50 to sm_62.

// Before this architecture it finds only constants.
inline constexpr unsigned kFirstDecodedSm = 50;
Mixing measure_sass(Bytes text, unsigned sm);

}  // namespace cuwarden

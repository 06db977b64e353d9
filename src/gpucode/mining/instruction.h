#pragma once

// Instructions of SASS and PTX in one form, with only as much detail as mining traits need.

#include <array>
#include <cstdint>

namespace cuwarden {

enum class Operation : uint8_t {
  kOther,
  kMove,
  kLogic,  // Any function of three inputs, bit by bit, as `table` says.
  kShiftLeft,
  kShiftRight,
  kFunnelLeft,  // The inputs are the low word, the distance and the high word.
  kFunnelRight,
  kPermute,  // The inputs are the low word, the selector and the high word.
  kAdd,
  kMultiply,        // Of the first two inputs, plus the third.
  kLoad,            // Of whole words, from the address or texture index in the inputs.
  kSelect,          // One of the first two inputs.
  kPartialProduct,  // Of halves of the first two inputs, plus the third.
  kJump,            // Always taken, so the next instruction is reached from elsewhere.
};

inline constexpr uint8_t kAndTable = 0xC0;
inline constexpr uint8_t kOrTable = 0xFC;
inline constexpr uint8_t kXorTable = 0x3C;
inline constexpr uint8_t kMajorityTable = 0xE8;

struct Operand {
  enum Kind : uint8_t { kLiteral, kRegister, kUnknown };

  Kind kind = kLiteral;
  uint64_t value = 0;  // The literal, or the register's number. Registers are numbered densely.
};

struct Instruction {
  Operation operation = Operation::kOther;
  uint8_t table = 0;
  uint8_t words = 1;  // 2 for an operation on 64 bits.
  Operand target;
  std::array<Operand, 3> inputs;
  bool takes_byte = false;  // It loads a single byte, or cuts one from a word.
  uint8_t targets = 1;      // How many registers it sets, from `target` on.
  Operand addend;           // What a funnel shift adds to its result.
};

}  // namespace cuwarden

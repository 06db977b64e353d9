#include "gpucode/mining/sass.h"

#include <bit>

#include "gpucode/mining/routine_meter.h"
#include "gpucode/mining/sass_slice.h"

namespace cuwarden {
namespace {

constexpr uint64_t kZeroRegister = 255;
constexpr Operand kUnknown{Operand::kUnknown};

uint64_t bits(uint64_t word, int first, int count) {
  return (word >> first) & ((1ULL << count) - 1);
}

Operand literal(uint64_t value) {
  return {Operand::kLiteral, value};
}

Operand register_at(uint64_t word, int first) {
  const uint64_t number = bits(word, first, 8);
  return number == kZeroRegister ? literal(0) : Operand{Operand::kRegister, number};
}

bool is_zero(const Operand& operand) {
  return operand.kind == Operand::kLiteral && operand.value == 0;
}

// A funnel shift with zero on one side is how plain shifts are written.
Instruction funnel(Operand target, const std::array<Operand, 3>& in, bool right) {
  if (!is_zero(in[0]) && !is_zero(in[2])) {
    return {right ? Operation::kFunnelRight : Operation::kFunnelLeft, 0, 1, target, in};
  }
  const Operand source = is_zero(in[0]) ? in[2] : in[0];
  return {right ? Operation::kShiftRight : Operation::kShiftLeft, 0, 1, target, {source, in[1]}};
}

// Both encodings number the sizes of loads alike: 0 is an unsigned byte, 4 to 6 are 32 to 128
// bits.
Instruction load(Operand target, Operand address, uint64_t size) {
  if (size < 4) return {Operation::kOther, 0, 1, target, {}, size == 0};
  const uint8_t registers = size == 5 ? 2 : size == 6 ? 4 : 1;
  return {Operation::kLoad, 0, 1, target, {address}, false, registers};
}

// The multiplier also serves for moves and shifts, to spare the integer unit.
Instruction multiply(Operand target, const std::array<Operand, 3>& in) {
  if (is_zero(in[0])) return {Operation::kMove, 0, 1, target, {in[2]}};
  if (is_zero(in[2]) && in[1].kind == Operand::kLiteral && std::has_single_bit(in[1].value)) {
    return {Operation::kShiftLeft, 0, 1, target, {in[0], literal(std::countr_zero(in[1].value))}};
  }
  return {Operation::kMultiply, 0, 1, target, in};
}

// Three bits of the opcode say which input is a literal, a constant or a uniform register.
std::array<Operand, 3> volta_inputs(SassWord word) {
  const Operand first = register_at(word.low, 24);
  const Operand last = register_at(word.high, 0);
  switch (bits(word.low, 9, 3)) {
    case 1:
      return {first, register_at(word.low, 32), last};
    case 2:
      return {first, last, literal(word.low >> 32)};
    case 4:
      return {first, literal(word.low >> 32), last};
    case 3:
    case 7:
      return {first, last, kUnknown};
    default:
      return {first, kUnknown, last};
  }
}

// LEA.HI adds the bits that a shift pushes out, which is how a rotation or a top byte is added.
Instruction scaled_add(Operand target, const std::array<Operand, 3>& in, SassWord word) {
  const bool is_high = bits(word.high, 16, 1) != 0;
  const uint64_t distance = bits(word.high, 11, 5);
  if (is_high && in[2].kind == Operand::kRegister && in[2].value == in[0].value)
    return {
        Operation::kFunnelLeft, 0, 1, target, {in[0], literal(distance), in[0]}, false, 1, in[1]};
  return {
      Operation::kAdd, 0, 1, target, {in[0], in[1]}, is_high && distance == 8 && is_zero(in[2])};
}

int64_t sign_extended(uint64_t value, int count) {
  return static_cast<int64_t>(value << (64 - count)) >> (64 - count);
}

// How many bytes a BRA goes on from the next instruction. Other instructions give 0.
int64_t volta_branch_distance(SassWord word, unsigned sm) {
  if (!word.is_branch()) return 0;
  const uint64_t field = word.low >> 34 | bits(word.high, 0, 18) << 30;
  return 4 * (sm < 90 ? sign_extended(field, 48)
                      : sign_extended(field << 8 | bits(word.low, 16, 8), 56));
}

bool is_maxwell_branch(uint64_t word) {
  return word >> 52 == 0xE24;  // BRA
}

int64_t maxwell_branch_distance(uint64_t word) {
  return is_maxwell_branch(word) ? sign_extended(bits(word, 20, 24), 24) : 0;
}

void take_wide_words(Bytes text, unsigned sm, RoutineMeter& meter) {
  for_each_record<SassWord>(text, [&](SassWord word) {
    meter.take(decode_volta(word));
    if (const int64_t distance = volta_branch_distance(word, sm); distance < 0)
      meter.branch_to(meter.position() + distance / 16);
  });
}

void take_narrow_words(Bytes text, unsigned sm, RoutineMeter& meter) {
  size_t index = 0;
  for_each_record<uint64_t>(text, [&](uint64_t word) {
    if (sm < kFirstDecodedSm) {
      meter.take({.inputs = {literal(bits(word, sm >= 32 ? 23 : 26, 32))}});
    } else if (index++ % 4 != 0) {  // The first of four words schedules the others.
      meter.take(decode_maxwell(word));
      if (const int64_t distance = maxwell_branch_distance(word); distance < 0) {
        const uint64_t target = index + distance / 8;
        meter.branch_to(target - (target + 3) / 4);
      }
    }
  });
}

}  // namespace

Instruction decode_volta(SassWord word) {
  if (word.is_jump()) return {Operation::kJump};
  const Operand target = register_at(word.low, 16);
  const std::array<Operand, 3> in = volta_inputs(word);
  const uint64_t opcode = bits(word.low, 0, 9);
  const uint64_t form = bits(word.low, 9, 3);
  // From sm_100 on, moves, selections and sums may work on pairs of registers.
  const auto registers = [](bool is_pair) -> uint8_t { return is_pair ? 2 : 1; };
  switch (opcode) {
    case 0x002:  // MOV, which has 64-bit literals from sm_100 on
    case 0x082:  // UMOV
      return {Operation::kMove,
              0,
              1,
              opcode == 0x002 ? target : kUnknown,
              {form == 2 ? literal(word.low >> 24 | word.high << 40) : in[1]},
              false,
              registers(form == 2 || bits(word.high, 16, 1) != 0)};
    case 0x007:  // SEL
      return {Operation::kSelect,
              0,
              1,
              target,
              {in[0], form == 3 ? register_at(word.low, 32) : in[1]},
              false,
              registers(form == 3)};
    case 0x010:  // IADD3
      return {Operation::kAdd, 0, 1, target, in};
    case 0x011:  // LEA
      return scaled_add(target, in, word);
    case 0x035:  // IADD
    case 0x036:  // VIADD
      return {Operation::kAdd,
              0,
              1,
              target,
              {in[0], form == 2 ? in[2] : in[1]},
              false,
              registers(opcode == 0x035 && bits(word.high, 9, 1) != 0)};
    case 0x012:  // LOP3
      return {Operation::kLogic, word.logic_table(), 1, target, in};
    case 0x016:  // PRMT
      return {Operation::kPermute, 0, 1, target, in};
    case 0x019:  // SHF
      return funnel(target, in, bits(word.high, 12, 1) != 0);
    case 0x025:  // IMAD.WIDE
      return {Operation::kMultiply, 0, 1, target, in, false, 2};
    case 0x024:  // IMAD
    case 0x027:  // IMAD.HI
      return multiply(target, in);
    case 0x180:  // LD
    case 0x181:  // LDG
    case 0x182:  // LDC
    case 0x183:  // LDL
    case 0x184:  // LDS
      return load(target, in[0], bits(word.high, 9, 3));
    case 0x166:  // TLD
    case 0x167:
      return {Operation::kLoad, 0, 1, target, {in[0]}};
    case 0x189:  // SHFL
      return {Operation::kMove, 0, 1, target, {in[0]}};
    default:
      break;
  }
  // Uniform instructions have registers of their own. Stores, branches and comparisons have zeros
  // where others have their target.
  const bool is_uniform = opcode >= 0x080 && opcode < 0x100;
  const bool is_select = opcode == 0x008;
  const bool is_float = opcode >= 0x020 && opcode <= 0x032;
  const bool is_conversion = opcode >= 0x100 && opcode <= 0x119;
  const bool writes = !is_uniform && (target.value != 0 || is_select || is_float || is_conversion);
  return {Operation::kOther, 0, 1, writes ? target : kUnknown, in};
}

Instruction decode_maxwell(uint64_t word) {
  constexpr std::array<uint8_t, 4> kTables = {kAndTable, kOrTable, kXorTable, 0xCC};
  const Operand target = register_at(word, 0);
  const Operand a = register_at(word, 8);
  const Operand c = register_at(word, 39);
  const Operand wide = literal(bits(word, 20, 32));
  if (is_maxwell_branch(word) && bits(word, 16, 4) == kNoPredicate) return {Operation::kJump};
  if (word >> 52 == 0x010) return {Operation::kMove, 0, 1, target, {wide}};  // MOV32I
  if (word >> 58 == 0x01) {                                                  // LOP32I
    return {Operation::kLogic, kTables[bits(word, 53, 2)], 1, target, {a, wide}};
  }
  if (word >> 57 == 0x0E) return {Operation::kAdd, 0, 1, target, {a, wide}};  // IADD32I

  // The top byte says whether the second input is a register, a constant or a literal.
  const uint64_t top = word >> 56;
  const Operand b = top >> 4 == 5   ? register_at(word, 20)
                    : top >> 4 == 3 ? literal(bits(word, 20, 19))
                                    : kUnknown;
  const auto table_at = [&](int first) { return static_cast<uint8_t>(word >> first); };
  if (top == 0x02 || top >> 2 == 0x0F) {  // LOP3
    return {Operation::kLogic, table_at(48), 1, target, {a, b, c}};
  }
  if (top >= 0xDA && top <= 0xDD) return {Operation::kLoad, 0, 1, target, {a}};  // TLDS, TLD
  const uint64_t minor = bits(word, 48, 8) & 0xF8;
  const bool is_first_group = top == 0x5C || top == 0x4C || top == 0x38 || top == 0x39;
  const bool is_second_group = top == 0x5B || top == 0x4B || top == 0x36 || top == 0x37;
  if (top == 0x5B && minor < 0x40) {  // XMAD of registers
    return {Operation::kPartialProduct, 0, 1, target, {a, b, c}};
  }
  switch (is_first_group ? 0x100 + minor : is_second_group ? 0x200 + minor : word >> 48 & 0xFFF8) {
    case 0x100:  // BFE
      return {
          Operation::kLogic, kAndTable, 1, target, {a, literal((1U << (b.value >> 8 & 31)) - 1)}};
    case 0x110:  // IADD
    case 0x118:  // ISCADD
    case 0x2D0:  // LEA
      return {Operation::kAdd, 0, 1, target, {a, b}};
    case 0x1C0:  // IADD3
      return {Operation::kAdd, 0, 1, target, {a, b, c}};
    case 0x128:  // SHR
      return {Operation::kShiftRight, 0, 1, target, {a, b}};
    case 0x148:  // SHL
      return {Operation::kShiftLeft, 0, 1, target, {a, b}};
    case 0x140:  // LOP
      return {Operation::kLogic, kTables[bits(word, 41, 2)], 1, target, {a, b}};
    case 0x198:  // MOV
      return {Operation::kMove, 0, 1, target, {b}};
    case 0x1A0:  // SEL
      return {Operation::kSelect, 0, 1, target, {a, b}};
    case 0x1F8:  // SHF.R
    case 0x2F8:  // SHF.L
      return funnel(target, {a, b, c}, is_first_group);
    case 0x2C0:  // PRMT
      return {Operation::kPermute, 0, 1, target, {a, b, c}};
    case 0x2E0:  // LOP3
      return {Operation::kLogic, table_at(28), 1, target, {a, b, c}};
    case 0xEED0:  // LDG
    case 0xEF40:  // LDL
    case 0xEF48:  // LDS
    case 0xEF90:  // LDC
      return load(target, a, bits(word, 48, 3));
    default:
      // Stores, branches and comparisons write no register.
      const bool writes = top < 0xE0 && !(is_second_group && minor >= 0x60 && minor <= 0xB8);
      return {Operation::kOther, 0, 1, writes ? target : kUnknown, {}};
  }
}

Mixing measure_sass(Bytes text, unsigned sm) {
  if (sm >= 70) {
    const Mixing mixing = measure_slice(text);
    // Loops are followed only in the whole routine.
    if (!mixes_enough_to_follow(mixing)) return mixing;
  }
  return RoutineMeter::measure([&](RoutineMeter& meter) {
    (sm >= 70 ? take_wide_words : take_narrow_words)(text, sm, meter);
  });
}

}  // namespace cuwarden

#include "gpucode/mining/mixing.h"

#include <bit>
#include <functional>
#include <numeric>
#include <utility>

namespace cuwarden {
namespace {

constexpr uint8_t kVariableShift = 0xFF;
// Sums over a graph of calls must not wrap.
constexpr uint64_t kMaxCount = 1ULL << 40;

// For each input of a logic table: the rows where it is 0, and how far on those where it is 1 lie.
constexpr std::array<std::pair<uint8_t, int>, 3> kTableRows = {{{0x0F, 4}, {0x33, 2}, {0x55, 1}}};

// The rows in which changing the input changes the result.
uint8_t sensitive_rows(uint8_t table, size_t input) {
  return (table ^ (table >> kTableRows[input].second)) & kTableRows[input].first;
}

// Whether an input of a logic table meets another variable in an AND or an OR. `variables` has a
// bit for each input that is not a literal.
bool is_nonlinear_in(uint8_t table, size_t input, unsigned variables) {
  const uint8_t rows = sensitive_rows(table, input);
  for (size_t other = 0; other < kTableRows.size(); ++other) {
    if (other != input && (variables >> other & 1) != 0 && sensitive_rows(rows, other) != 0)
      return true;
  }
  return false;
}

// `variables` counts the inputs that matter and are not literals, and `flips` says whether one of
// them always changes the result. The majority of three mixes as an XOR does, and the SIMD hash
// function has little else.
bool mixes_as_xor(uint8_t table, size_t variables, bool flips) {
  return (flips && variables >= 2) || (table == kMajorityTable && variables == 3);
}

// Each sine or cosine brings a rotation by 2, and so does splitmix64's shift by 30 in SASS. Neither
// makes a round, and nor does a variable distance.
Depth after_rotation_by(uint32_t distance, Depth depth) {
  return distance % 32 == 0 || distance % 32 == 2 ? depth : depth.after_rotation();
}

// How many bits a byte selector rotates to the left, or 0 if it does something else.
uint32_t rotation_of_selector(uint32_t selector) {
  const uint32_t first = selector & 3;
  for (uint32_t i = 1; i < 4; ++i) {
    if (((selector >> (4 * i)) & 0xB) != (first + i) % 4) return 0;
  }
  return (32 - 8 * first) % 32;
}

// Whether a byte selector takes just the lowest byte of its result from the word whose first byte
// has the number `first`.
bool selects_one_byte(uint32_t selector, uint32_t first) {
  return (selector & 0x4444) == (first == 0 ? 0x4440 : 0x0004);
}

bool is_byte_mask(uint32_t mask) {
  return mask != 0 && mask >> std::countr_zero(mask) == 0xFF;
}

// Hash tables and random number generators multiply by such numbers, and addresses do not.
bool is_large_factor(uint32_t factor) {
  return factor > 1U << 24 && factor < 0xFF000000 && !std::has_single_bit(factor);
}

}  // namespace

bool may_be_xor(const Instruction& instruction) {
  if (instruction.operation != Operation::kLogic) return false;
  size_t variables = 0;
  bool flips = false;
  for (size_t i = 0; i < kTableRows.size(); ++i) {
    const uint8_t rows = sensitive_rows(instruction.table, i);
    if (rows == 0 || instruction.inputs[i].kind == Operand::kLiteral) continue;
    ++variables;
    flips = flips || rows == kTableRows[i].first;
  }
  return mixes_as_xor(instruction.table, variables, flips);
}

uint64_t Mixing::all_rotations() const {
  return std::accumulate(rotations.begin(), rotations.end(), uint64_t{0});
}

void Mixing::add(const Mixing& other) {
  const auto grow = [](uint64_t& count, uint64_t more) {
    count = std::min(count + more, kMaxCount);
  };
  grow(instructions, other.instructions);
  grow(xors, other.xors);
  grow(xors_of_loads, other.xors_of_loads);
  grow(lookups, other.lookups);
  grow(nonlinear_steps, other.nonlinear_steps);
  depth = depth.joined(other.depth);
  for (size_t i = 0; i < rotations.size(); ++i) grow(rotations[i], other.rotations[i]);
  constants.add(other.constants);
}

[[gnu::flatten]] void MixingMeter::take(const Instruction& instruction) {
  ++mixing_.instructions;
  for (const Operand& input : instruction.inputs) {
    if (input.kind == Operand::kLiteral && input.value != 0)
      mixing_.constants.add_number(input.value);
  }
  // Where the code that follows is reached from, the same register may hold an address.
  if (instruction.operation == Operation::kJump) {
    for (Value& value : registers_) value.byte = 0;
  }
  if (instruction.target.kind != Operand::kRegister) return;
  const auto& [a, b, c] = instruction.inputs;
  Value result = instruction.operation == Operation::kOther
                     ? Value()
                     : evaluate(instruction, {read(a), read(b), read(c)});
  if (instruction.takes_byte) result.byte = new_byte();
  if (instruction.addend.kind != Operand::kLiteral || instruction.addend.value != 0)
    result.depth = result.depth.joined(read(instruction.addend).depth).after_nonlinear_step();
  mixing_.depth = mixing_.depth.joined(result.depth);
  // An index serves one look-up. An address that many loads share is the start of a row.
  if (instruction.operation == Operation::kLoad && a.kind == Operand::kRegister &&
      a.value < registers_.size())
    registers_[a.value].byte = 0;
  const size_t end = instruction.target.value + instruction.targets;
  if (end > registers_.size()) registers_.resize(end);
  for (size_t i = instruction.target.value; i < end; ++i) registers_[i] = result;
}

void MixingMeter::repeat(std::span<const Instruction> loop, unsigned turns) {
  // PTX may have so many registers that comparing them would cost more than the loop.
  const bool compares = registers_.size() <= 4 * loop.size();
  std::vector<Value> before;
  for (unsigned turn = 0; turn < turns; ++turn) {
    if (compares) before = registers_;
    for (const Instruction& instruction : loop) take(instruction);
    if (compares && std::ranges::equal(before, registers_, deepens_alike)) return;
  }
}

// Each turn gives its bytes new numbers, on which no depth depends.
bool MixingMeter::deepens_alike(Value a, Value b) {
  static_assert(std::has_unique_object_representations_v<Value>);
  for (Value* value : {&a, &b}) {
    value->byte = value->byte != 0 ? 1 : 0;
    value->uncounted_index = 0;
  }
  return bytes_of(a) == bytes_of(b);
}

MixingMeter::Value MixingMeter::read(const Operand& operand) const {
  if (operand.kind == Operand::kLiteral)
    return {.literal = static_cast<uint32_t>(operand.value), .is_literal = true};
  const bool is_set = operand.kind == Operand::kRegister && operand.value < registers_.size();
  return is_set ? registers_[operand.value] : Value();
}

MixingMeter::ByteNumber MixingMeter::new_byte() {
  is_byte_counted_.push_back(false);
  return is_byte_counted_.size() - 1;
}

// A hash function takes a new byte for each look-up. One byte that many addresses depend on is a
// size or a stride.
void MixingMeter::count_lookup(ByteNumber index) {
  if (index == 0 || is_byte_counted_[index]) return;
  is_byte_counted_[index] = true;
  ++mixing_.lookups;
}

MixingMeter::Value MixingMeter::derive(const Inputs& in) {
  return {.byte = std::max({in[0].byte, in[1].byte, in[2].byte}),
          .is_scaled = in[0].is_scaled || in[1].is_scaled || in[2].is_scaled,
          .depth = in[0].depth.joined(in[1].depth).joined(in[2].depth)};
}

MixingMeter::Value MixingMeter::evaluate(const Instruction& instruction, const Inputs& in) {
  Value result = derive(in);
  const auto& [a, b, c] = in;
  switch (instruction.operation) {
    case Operation::kMove:
      return a;
    case Operation::kLogic:
    case Operation::kAdd:
      return combine(instruction, after_nonlinear_step(instruction, in));
    case Operation::kShiftLeft:
      result.shifted_left = b.is_literal ? b.literal % 64 : kVariableShift;
      result.is_xor = a.is_xor;
      return result;
    case Operation::kShiftRight:
      result.shifted_right = b.is_literal ? b.literal % 64 : kVariableShift;
      result.is_xor = a.is_xor;
      result.byte = result.shifted_right == 32 * instruction.words - 8 ? new_byte() : 0;
      return result;
    case Operation::kFunnelLeft:
      return rotate(a, c, b.is_literal ? b.literal : 0, 1);
    case Operation::kFunnelRight:
      return rotate(a, c, b.is_literal ? 0 - b.literal : 0, 1);
    case Operation::kPermute:
      return permute(in);
    case Operation::kMultiply:
      result.is_scaled = (a.is_literal && is_large_factor(a.literal)) ||
                         (b.is_literal && is_large_factor(b.literal)) || c.is_scaled;
      // A product with a power of two is a shift.
      if (!b.is_literal || !std::has_single_bit(b.literal) || !(c.is_literal || c.is_shifted()))
        result.depth = result.depth.after_nonlinear_step();
      return result;
    case Operation::kLoad:
      // A look-up is a nonlinear step, but the sums in any other address are not.
      return {.uncounted_index = result.byte,
              .is_loaded = true,
              .is_lookup = result.byte != 0,
              .depth = result.byte != 0 || result.depth.layers() != 0
                           ? result.depth.after_nonlinear_step()
                           : Depth()};
    case Operation::kSelect:
      return {.depth = a.depth.joined(b.depth)};
    case Operation::kPartialProduct:
      return {.depth = result.depth.after_nonlinear_step()};
    default:
      return {};
  }
}

MixingMeter::Value MixingMeter::permute(const Inputs& in) {
  const auto& [low, selector, high] = in;
  if (!selector.is_literal)
    return {.byte = high.is_literal ? new_byte() : 0,
            .depth = derive(in).depth.after_nonlinear_step()};
  if (const uint32_t distance = rotation_of_selector(selector.literal))
    return rotate(low, high, distance, 1);
  const bool cuts_byte = low.is_literal != high.is_literal &&
                         selects_one_byte(selector.literal, low.is_literal ? 4 : 0);
  return {.byte = cuts_byte ? new_byte() : 0,
          .uncounted_index = std::max(low.uncounted_index, high.uncounted_index),
          .is_lookup = low.is_lookup || high.is_lookup,
          .depth = derive(in).depth};
}

// Deepens the inputs that a sum or a logic table combines in a nonlinear way.
MixingMeter::Inputs MixingMeter::after_nonlinear_step(const Instruction& instruction, Inputs in) {
  const bool is_sum = instruction.operation == Operation::kAdd;
  unsigned variables = 0;
  for (size_t i = 0; i < in.size(); ++i) variables |= in[i].is_literal ? 0 : 1U << i;
  std::array<Value*, 3> terms{};
  size_t count = 0;
  size_t shifted = 0;
  size_t mixed = 0;
  for (size_t i = 0; i < in.size(); ++i) {
    const bool takes_part =
        is_sum ? !in[i].is_literal || in[i].literal != 0
               : !in[i].is_literal && is_nonlinear_in(instruction.table, i, variables);
    if (!takes_part) continue;
    terms[count++] = &in[i];
    shifted += in[i].is_shifted() ? 1 : 0;
    mixed += in[i].depth.is_mixed() ? 1 : 0;
  }
  // A shift leaves room for one other term, which is how the parts of a rotation are joined.
  if (count < 2 || (count == 2 && shifted != 0)) return in;
  // An AND with a mask only selects, as when a generator skips ahead.
  if (!is_sum && mixed < 2) return in;
  for (size_t i = 0; i < count; ++i) terms[i]->depth = terms[i]->depth.after_nonlinear_step();
  if (!is_sum) mixing_.nonlinear_steps += instruction.words;
  return in;
}

MixingMeter::Value MixingMeter::combine(const Instruction& instruction, const Inputs& in) {
  const Value* left = nullptr;
  const Value* right = nullptr;
  const Value* variable = nullptr;
  size_t variables = 0;
  bool flips = false;
  bool cuts_byte = false;
  for (size_t i = 0; i < in.size(); ++i) {
    const bool is_logic = instruction.operation == Operation::kLogic;
    const uint8_t rows = is_logic ? sensitive_rows(instruction.table, i) : 1;
    if (rows == 0) continue;
    if (in[i].is_literal) {
      cuts_byte = cuts_byte || (is_logic && is_byte_mask(in[i].literal));
      continue;
    }
    ++variables;
    if (variable == nullptr || in[i].uncounted_words != 0) variable = &in[i];
    flips = flips || rows == kTableRows[i].first;
    if (in[i].shifted_left != 0) left = &in[i];
    if (in[i].shifted_right != 0) right = &in[i];
  }
  if (left != nullptr && right != nullptr && left != right) {
    const bool is_variable =
        left->shifted_left == kVariableShift && right->shifted_right == kVariableShift;
    if (is_variable || (left->shifted_left + right->shifted_right) % 32 == 0) {
      Inputs rest = in;
      rest[right - in.data()] = {.is_literal = true};
      Value& rotated = rest[left - in.data()];
      rotated = rotate(*right, *left, is_variable ? 0 : left->shifted_left, instruction.words);
      if (flips && variables == 3) return exclusive_or(instruction, rest);
      if (variables == 3) rotated.depth = derive(rest).depth.after_nonlinear_step();
      return rotated;
    }
  }
  if (mixes_as_xor(instruction.table, variables, flips)) return exclusive_or(instruction, in);
  Value result = derive(in);
  if (cuts_byte) result.byte = new_byte();
  if (instruction.operation == Operation::kLogic && variable != nullptr) {
    // An XOR with a constant, a mask, or the OR that ends a 64-bit rotation.
    result.is_xor = flips && variable->is_xor;
    result.is_lookup = variable->is_lookup;
    result.uncounted_index = variable->uncounted_index;
    result.uncounted_words = cuts_byte ? 0 : variable->uncounted_words;
    result.distance = variable->distance;
  }
  return result;
}

MixingMeter::Value MixingMeter::exclusive_or(const Instruction& instruction, const Inputs& in) {
  if (derive(in).is_scaled) return {.depth = derive(in).depth.after_xorshift()};
  mixing_.xors += instruction.words;
  if (std::any_of(in.begin(), in.end(), std::mem_fn(&Value::is_loaded)))
    mixing_.xors_of_loads += instruction.words;
  const auto lookups = std::count_if(in.begin(), in.end(), std::mem_fn(&Value::is_lookup));
  Value result{.is_xor = true, .is_lookup = lookups != 0, .depth = depth_after_xor(in)};
  for (size_t i = 0; i < in.size(); ++i) {
    mixing_.rotations[in[i].distance] += in[i].uncounted_words;

    // Quantised weights are looked up and XORed too, but with their signs and not with each other.
    if (lookups > 1) count_lookup(in[i].uncounted_index);
    if (lookups == 1 && in[i].is_lookup) result.uncounted_index = in[i].uncounted_index;
    const Operand& operand = instruction.inputs[i];
    if (operand.kind != Operand::kRegister || operand.value >= registers_.size()) continue;
    registers_[operand.value].uncounted_words = 0;
    registers_[operand.value].uncounted_index = 0;
  }
  return result;
}

Depth MixingMeter::depth_after_xor(const Inputs& in) {
  Depth depth;
  bool is_xorshift = false;
  for (const Value& value : in) {
    const bool is_rotated = value.uncounted_words != 0;
    depth = depth.joined(is_rotated ? after_rotation_by(value.distance, value.depth) : value.depth);
    is_xorshift = is_xorshift || is_rotated || value.is_shifted();
  }
  return is_xorshift ? depth.after_xorshift() : depth.after_xor();
}

MixingMeter::Value MixingMeter::rotate(const Value& low, const Value& high, uint32_t distance,
                                       uint8_t words) {
  Value result{.uncounted_index = std::max(low.uncounted_index, high.uncounted_index),
               .is_scaled = low.is_scaled || high.is_scaled,
               .is_lookup = low.is_lookup || high.is_lookup,
               .depth = low.depth.joined(high.depth)};
  if (result.is_scaled) return result;
  if (low.is_xor || high.is_xor) {
    mixing_.rotations[distance % 32] += words;
    const Depth before = std::exchange(result.depth, after_rotation_by(distance, result.depth));
    if (result.depth.rounds() != before.rounds()) mixing_.nonlinear_steps += words;
  } else {
    result.uncounted_words = words;
    result.distance = distance % 32;
  }
  return result;
}

}  // namespace cuwarden

#include "gpucode/mining/sass_slice.h"

#include "gpucode/mining/sass.h"

namespace cuwarden {
namespace {

// Lets a pass rule out a word by the fields that may name registers. Decoding it would cost several
// times as much, in mispredicted branches.
class RegisterSet {
 public:
  bool has(uint8_t number) const { return members_[number] != 0; }
  bool has(const Operand& operand) const {
    return operand.kind == Operand::kRegister && members_[operand.value] != 0;
  }
  bool may_be_named_in(SassWord word) const {
    const auto [a, b, c] = word.input_fields();
    return (members_[word.target_field()] | members_[a] | members_[b] | members_[c]) != 0;
  }
  bool has_any(uint8_t first, unsigned count) const {
    uint32_t four = 0;
    static_assert(sizeof four == SassWord::kMaxTargets);
    std::memcpy(&four, &members_[first], sizeof four);
    return (four & ((1ULL << 8 * count) - 1)) != 0;
  }

  void add(const Operand& operand) {
    if (operand.kind == Operand::kRegister) members_[operand.value] = 1;
  }
  void set_targets(const Instruction& instruction, bool is_member) {
    for (size_t i = 0; i < instruction.targets; ++i)
      members_[instruction.target.value + i] = is_member ? 1 : 0;
  }

 private:
  std::array<uint8_t, 256 + SassWord::kMaxTargets> members_{};
};

// `index` is that of a whole word. This reads by halves, which the compiler keeps in registers.
SassWord word_at(Bytes text, size_t index) {
  const char* const at = text.data() + index * sizeof(SassWord);
  SassWord word{};
  std::memcpy(&word.low, at, sizeof word.low);
  std::memcpy(&word.high, at + sizeof word.low, sizeof word.high);
  return word;
}

bool is_hash_constant(const Operand& operand) {
  return operand.kind == Operand::kLiteral && HashConstants::knows(operand.value);
}

// Which logic tables may be an XOR. Most logic is an AND or an OR, and need not be decoded.
std::array<bool, 256> list_xor_tables() {
  constexpr Operand kVariable{Operand::kUnknown};
  std::array<bool, 256> tables{};
  for (size_t table = 0; table < tables.size(); ++table) {
    tables[table] = may_be_xor({.operation = Operation::kLogic,
                                .table = static_cast<uint8_t>(table),
                                .inputs = {kVariable, kVariable, kVariable}});
  }
  return tables;
}

// The index of the first word from `index` on that is `wanted`, or the number of words. It is not
// inlined, so that this loop, which sees every word of a library, has the registers to itself.
template <class Wanted>
[[gnu::noinline, gnu::flatten]] size_t find_word(Bytes text, size_t index, Wanted wanted) {
  const size_t count = text.size() / sizeof(SassWord);
  while (index < count && !wanted(word_at(text, index))) ++index;
  return index;
}

// The words that may add to a measure: constants, XORs, and what works on their results.
std::vector<uint32_t> find_counted(Bytes text) {
  const HashConstants::Filter& known_words = HashConstants::filter();
  static const std::array<bool, 256> kXorTables = list_xor_tables();
  std::vector<uint32_t> counted;
  RegisterSet mixed;
  bool has_met_xor = false;
  const auto may_be_constant = [&known_words](SassWord word) {
    return word.has_wide_literal() || known_words.may_have(word.literal());
  };
  const auto may_start = [may_be_constant](SassWord word) {
    return may_be_constant(word) || (kXorTables[word.logic_table()] && word.is_logic());
  };
  const auto may_count = [may_start, &mixed](SassWord word) {
    return may_start(word) || mixed.may_be_named_in(word);
  };
  for (size_t index = 0;; ++index) {
    index = has_met_xor ? find_word(text, index, may_count) : find_word(text, index, may_start);
    if (index == text.size() / sizeof(SassWord)) return counted;
    const SassWord word = word_at(text, index);
    const Instruction instruction = decode_volta(word);
    const auto& in = instruction.inputs;
    const bool mixes = instruction.target.kind == Operand::kRegister &&
                       instruction.operation != Operation::kOther &&
                       (may_be_xor(instruction) || mixed.has(in[0]) || mixed.has(in[1]) ||
                        mixed.has(in[2]) || mixed.has(instruction.addend));
    if (instruction.target.kind == Operand::kRegister) mixed.set_targets(instruction, mixes);
    has_met_xor = has_met_xor || mixes;
    if (mixes || (may_be_constant(word) && std::any_of(in.begin(), in.end(), is_hash_constant)))
      counted.push_back(index);
  }
}

// Those words, all that their inputs come from, and the jumps between them, last first.
std::vector<uint32_t> with_sources(Bytes text, std::vector<uint32_t> counted) {
  std::vector<uint32_t> slice;
  RegisterSet needed;
  for (size_t index = counted.empty() ? 0 : counted.back() + 1; index-- > 0;) {
    const SassWord word = word_at(text, index);
    if (word.is_jump()) {
      if (!word_at(text, slice.back()).is_jump()) slice.push_back(index);
      continue;
    }
    const bool is_counted = !counted.empty() && counted.back() == index;
    if (!is_counted && !needed.has_any(word.target_field(), word.most_targets()) &&
        !(needed.has(word.input_fields()[0]) && word.may_be_load()))
      continue;
    if (is_counted) counted.pop_back();
    const Instruction instruction = decode_volta(word);
    const bool writes = instruction.target.kind == Operand::kRegister;
    const bool is_source = writes && needed.has_any(instruction.target.value, instruction.targets);
    // A load also changes what the meter holds of its address.
    const bool uses_up_index =
        instruction.operation == Operation::kLoad && needed.has(instruction.inputs[0]);
    if (!is_counted && !is_source && !uses_up_index) continue;
    slice.push_back(index);
    if (!writes) continue;
    needed.set_targets(instruction, false);
    if (instruction.operation == Operation::kOther) continue;
    for (const Operand& input : instruction.inputs) needed.add(input);
    needed.add(instruction.addend);
  }
  return slice;
}

}  // namespace

[[gnu::flatten]] Mixing measure_slice(Bytes text) {
  const std::vector<uint32_t> slice = with_sources(text, find_counted(text));
  MixingMeter meter;
  for (auto index = slice.rbegin(); index != slice.rend(); ++index)
    meter.take(decode_volta(word_at(text, *index)));
  Mixing mixing = meter.mixing();
  mixing.instructions = text.size() / sizeof(SassWord);
  return mixing;
}

}  // namespace cuwarden

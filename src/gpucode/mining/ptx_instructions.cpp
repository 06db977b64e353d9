#include "gpucode/mining/ptx_instructions.h"

#include "base/text.h"
#include "gpucode/bounds.h"
#include "gpucode/mining/ptx_words.h"

namespace cuwarden {
namespace {

// Bounds the memory that a hostile routine can take.
constexpr size_t kMaxKeptOpcodes = 4096;

struct Mnemonic {
  std::string_view prefix;
  Operation operation;
  uint8_t table = 0;
};

constexpr std::array<Mnemonic, 24> kMnemonics = {{
    {"mov.", Operation::kMove},
    {"cvt.u", Operation::kMove},
    {"cvt.s", Operation::kMove},
    {"cvta.", Operation::kMove},
    {"shfl.", Operation::kMove},
    {"not.b", Operation::kMove},
    {"xor.b", Operation::kLogic, kXorTable},
    {"and.b", Operation::kLogic, kAndTable},
    {"or.b", Operation::kLogic, kOrTable},
    {"lop3.", Operation::kLogic},
    {"bfe.", Operation::kLogic, kAndTable},
    {"shl.", Operation::kShiftLeft},
    {"shr.", Operation::kShiftRight},
    {"shf.l", Operation::kFunnelLeft},
    {"shf.r", Operation::kFunnelRight},
    {"prmt.", Operation::kPermute},
    {"add", Operation::kAdd},
    {"sub", Operation::kAdd},
    {"mul.", Operation::kMultiply},
    {"mad.", Operation::kMultiply},
    {"selp.", Operation::kSelect},
    {"ld.", Operation::kLoad},
    {"ldu.", Operation::kLoad},
    {"tex.", Operation::kLoad},
}};

Instruction instruction_of(std::string_view opcode) {
  const uint8_t words = opcode.ends_with("64") ? 2 : 1;
  if (opcode.find(".f") != std::string_view::npos) return {};
  if (opcode.starts_with("ld") && (opcode.ends_with('8') || opcode.ends_with("16")))
    return {.takes_byte = opcode.ends_with(".u8")};
  for (const Mnemonic& mnemonic : kMnemonics) {
    if (opcode.front() == mnemonic.prefix.front() && opcode.starts_with(mnemonic.prefix))
      return {mnemonic.operation, mnemonic.table, words, {}, {}, opcode.ends_with(".u8")};
  }
  return {};
}

}  // namespace

PtxBody::PtxBody(std::string_view text) {
  mixing_ = RoutineMeter::measure([&](RoutineMeter& meter) {
    labels_.clear();
    for (std::string_view rest = text; !rest.empty();) {
      take_statement(rest, meter);
      if (rest.empty()) break;
      const size_t end = rest.starts_with(';') ? 0 : std::min(rest.find(';'), rest.size() - 1);
      rest.remove_prefix(end + 1);
    }
  });
}

[[gnu::flatten]] Operand PtxBody::operand(std::string_view word, bool is_target) {
  if (word.empty()) return {};
  if (is_digit(word.front()) || word.front() == '-') {
    const auto number = parse_ptx_integer(word);
    return number ? Operand{Operand::kLiteral, *number} : Operand{Operand::kUnknown};
  }
  if (registers_.size() == kMaxPtxItems) registers_.clear();
  const auto [number, is_new] = registers_.number_of(word);
  if (is_new && !is_target && references_.size() < kMaxPtxItems) references_.push_back(word);
  return {Operand::kRegister, number};
}

const PtxBody::Opcode& PtxBody::opcode_named(std::string_view word) {
  if (opcodes_.size() == kMaxKeptOpcodes) {
    opcodes_.clear();
    opcode_numbers_.clear();
  }
  const auto [number, is_new] = opcode_numbers_.number_of(word);
  if (is_new) {
    const Form form = word.starts_with("call") || word.starts_with("st.")    ? Form::kWithoutTarget
                      : word.starts_with("lop3")                             ? Form::kWithTable
                      : word.starts_with("shf.") || word.starts_with("prmt") ? Form::kSelectorLast
                      : word.starts_with("bfe")                              ? Form::kBitField
                      : word.starts_with("bra")                              ? Form::kBranch
                                                                             : Form::kPlain;
    opcodes_.push_back({instruction_of(word), form});
  }
  return opcodes_[number];
}

void PtxBody::take_statement(std::string_view& text, RoutineMeter& meter) {
  std::string_view name = take_ptx_word(text);
  while (name.starts_with('@') || name.ends_with(':')) {
    if (name.ends_with(':') && labels_.size() < kMaxPtxItems)
      labels_[name.substr(0, name.size() - 1)] = meter.position();
    name = take_ptx_word(text);
  }
  if (name.empty() || name.starts_with('.')) return;
  auto [instruction, form] = opcode_named(name);

  // In "mov.b64 {low, high}, whole", a vector load or "a|p", the targets are several.
  while (text.starts_with(' ') || text.starts_with('\n')) text.remove_prefix(1);
  const char stop = text.starts_with('{') ? '}' : ',';
  std::string_view target = take_ptx_word(text, stop);
  std::string_view more_targets = text;
  while (!take_ptx_word(text, stop).empty()) continue;

  auto& in = instruction.inputs;
  for (Operand& input : in) input = operand(take_ptx_word(text));
  if (form == Form::kWithoutTarget) {
    for (; !target.empty(); target = take_ptx_word(more_targets, stop)) operand(target);
  } else if (form == Form::kWithTable) {
    instruction.table = static_cast<uint8_t>(operand(take_ptx_word(text)).value);
  } else if (form == Form::kSelectorLast) {
    std::swap(in[1], in[2]);
  } else if (form == Form::kBitField) {
    in = {in[0], Operand{Operand::kLiteral, (1ULL << in[2].value % 64) - 1}};
  }
  instruction.target = operand(target, true);
  meter.take(instruction);
  if (form == Form::kBranch) {
    if (const auto label = labels_.find(target); label != labels_.end())
      meter.branch_to(label->second);
  }
  for (auto word = take_ptx_word(more_targets, stop); !word.empty();
       word = take_ptx_word(more_targets, stop)) {
    meter.take({Operation::kMove, 0, 1, operand(word, true), {instruction.target}});
  }
}

}  // namespace cuwarden

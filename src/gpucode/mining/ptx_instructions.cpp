#include "gpucode/mining/ptx_instructions.h"

#include "base/text.h"
#include "gpucode/bounds.h"

namespace cuwarden {
namespace {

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

// Takes the next name, number, opcode, guard or label off `text`.
std::string_view take_word(std::string_view& text) {
  size_t start = 0;
  while (start < text.size() && !is_in_word(text[start])) ++start;
  size_t end = start;
  while (end < text.size() && is_in_word(text[end])) {
    const bool ends_label = text[end] == ':' && text[start] != '.' &&
                            !text.substr(end).starts_with("::") &&
                            (end == start || text[end - 1] != ':');
    ++end;
    if (ends_label) break;
  }
  const std::string_view word = text.substr(start, end - start);
  text.remove_prefix(end);
  return word;
}

}  // namespace

std::optional<uint64_t> parse_ptx_integer(std::string_view text) {
  const bool negative = consume(text, "-");
  if (text.empty() || !is_digit(text.front())) return std::nullopt;
  if (text.ends_with('U')) text.remove_suffix(1);
  const int base = consume(text, "0x") || consume(text, "0X")   ? 16
                   : consume(text, "0b") || consume(text, "0B") ? 2
                   : text.starts_with('0')                      ? 8
                                                                : 10;
  const auto number = parse_number<uint64_t>(text, base);
  return number && negative ? 0 - *number : number;
}

PtxBody::PtxBody(std::string_view text) {
  mixing_ = RoutineMeter::measure([&](RoutineMeter& meter) {
    labels_.clear();
    for (std::string_view rest = text; !rest.empty();) {
      const size_t end = std::min(rest.find(';'), rest.size() - 1);
      take_statement(rest.substr(0, end), meter);
      rest.remove_prefix(end + 1);
    }
  });
}

Operand PtxBody::operand(std::string_view word, bool is_target) {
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

void PtxBody::take_statement(std::string_view statement, RoutineMeter& meter) {
  std::string_view opcode = take_word(statement);
  while (opcode.starts_with('@') || opcode.ends_with(':')) {
    if (opcode.ends_with(':') && labels_.size() < kMaxPtxItems)
      labels_[opcode.substr(0, opcode.size() - 1)] = meter.position();
    opcode = take_word(statement);
  }
  if (opcode.empty() || opcode.starts_with('.')) return;
  // In "mov.b64 {low, high}, whole", a vector load or "a|p", the targets are several.
  const size_t start = statement.find_first_not_of(" \n");
  const bool is_vector = start != std::string_view::npos && statement[start] == '{';
  std::string_view targets = statement.substr(0, statement.find(is_vector ? '}' : ','));
  statement.remove_prefix(targets.size());

  Instruction instruction = instruction_of(opcode);
  auto& in = instruction.inputs;
  for (Operand& input : in) input = operand(take_word(statement));
  if (opcode.starts_with("call") || opcode.starts_with("st.")) {
    for (auto word = take_word(targets); !word.empty(); word = take_word(targets)) operand(word);
  } else if (opcode.starts_with("lop3")) {
    instruction.table = static_cast<uint8_t>(operand(take_word(statement)).value);
  } else if (opcode.starts_with("shf.") || opcode.starts_with("prmt")) {
    std::swap(in[1], in[2]);
  } else if (opcode.starts_with("bfe")) {
    in = {in[0], Operand{Operand::kLiteral, (1ULL << in[2].value % 64) - 1}};
  }
  const std::string_view target = take_word(targets);
  instruction.target = operand(target, true);
  meter.take(instruction);
  if (opcode.starts_with("bra")) {
    if (const auto label = labels_.find(target); label != labels_.end())
      meter.branch_to(label->second);
  }
  for (auto word = take_word(targets); !word.empty(); word = take_word(targets)) {
    meter.take({Operation::kMove, 0, 1, operand(word, true), {instruction.target}});
  }
}

}  // namespace cuwarden

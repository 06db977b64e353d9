#pragma once

#include <string_view>
#include <unordered_map>

#include "gpucode/mining/name_numbers.h"
#include "gpucode/mining/routine_meter.h"

namespace cuwarden {

// Measures the body of one kernel or function. The text must outlive it.
class PtxBody {
 public:
  explicit PtxBody(std::string_view text);

  const Mixing& mixing() const { return mixing_; }
  // Each name that it uses and does not set, once: its callees and data are among them.
  const std::vector<std::string_view>& references() const { return references_; }

 private:
  // How the operands of a statement map to those of an Instruction.
  enum class Form : uint8_t {
    kPlain,
    kWithoutTarget,
    kWithTable,
    kSelectorLast,
    kBitField,
    kBranch
  };
  struct Opcode {
    Instruction without_operands;
    Form form;
  };

  // Takes words off `text`, but not the semicolon that ends the statement.
  void take_statement(std::string_view& text, RoutineMeter& meter);
  const Opcode& opcode_named(std::string_view word);
  Operand operand(std::string_view word, bool is_target = false);

  Mixing mixing_;
  std::unordered_map<std::string_view, uint64_t> labels_;  // Those so far, with their positions.
  NameNumbers registers_;
  NameNumbers opcode_numbers_;
  std::vector<Opcode> opcodes_;  // By those numbers, so that each is worked out once.
  std::vector<std::string_view> references_;
};

}  // namespace cuwarden

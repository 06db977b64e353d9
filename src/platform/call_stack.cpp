#include "platform/call_stack.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#include <algorithm>
#include <array>
#include <memory>

#include "platform/host_elf.h"

#include "platform/processor.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxFrames = 256;

struct Frame {
  uint64_t return_address;  // As the library's own tables count addresses.
  uint64_t stack_pointer;
  uint64_t frame_pointer;
};

std::optional<GElf_Phdr> code_segment_at(Elf* library, uint64_t offset) {
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(library, index, &segment) != nullptr; ++index) {
    if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) return segment;
  }
  return std::nullopt;
}

class Unwinder {
 public:
  Unwinder(Dwarf_CFI* tables, Bytes memory, uint64_t memory_start, uint64_t load_address)
      : tables_(tables),
        memory_(memory),
        memory_start_(memory_start),
        load_address_(load_address) {}

  Result<Frame> caller_of(const Frame& frame) const {
    Dwarf_Frame* found = nullptr;
    Dwarf_Op* rule = nullptr;
    size_t length = 0;
    // A call can be a function's last instruction.
    dwarf_cfi_addrframe(tables_, frame.return_address - 1, &found);
    const std::unique_ptr<Dwarf_Frame, void (*)(void*)> rules(found, free);
    if (!rules || dwarf_frame_cfa(found, &rule, &length) != 0 || length != 1 ||
        rule->atom != DW_OP_bregx ||
        (rule->number != kStackPointer && rule->number != kFramePointer)) {
      return fail("a function has no rule for finding its caller");
    }
    const uint64_t top =
        (rule->number == kStackPointer ? frame.stack_pointer : frame.frame_pointer) + rule->number2;
    Frame caller{TRY(word_at(top - sizeof(uint64_t))) - load_address_, top, frame.frame_pointer};
    std::array<Dwarf_Op, 3> room{};
    if (dwarf_frame_register(found, kFramePointer, room.data(), &rule, &length) == 0 &&
        length == 2 && rule[1].atom == DW_OP_plus_uconst) {
      caller.frame_pointer = TRY(word_at(top + rule[1].number));
    }
    return caller;
  }

 private:
  Result<uint64_t> word_at(uint64_t address) const {
    const auto word = read_at<uint64_t>(memory_, address - memory_start_);
    if (!word) return fail("the stack is deeper than the copy of it");
    return *word;
  }

  Dwarf_CFI* tables_;
  Bytes memory_;
  uint64_t memory_start_;
  uint64_t load_address_;
};

std::string_view function_at(const std::vector<DynamicSymbol>& symbols, uint64_t address) {
  const auto found = std::find_if(symbols.begin(), symbols.end(), [&](const DynamicSymbol& symbol) {
    return symbol.is_defined && address - symbol.address < symbol.size;
  });
  return found != symbols.end() ? found->name : "?";
}

}  // namespace

Result<std::string> frames_within(Bytes library, Bytes stack) {
  const auto registers = read_at<CallRegisters>(stack, 0);
  const auto first_return = read_at<uint64_t>(stack, sizeof(CallRegisters));
  if (!registers || !first_return) return fail("the stack could not be read");

  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(
      elf_memory(const_cast<char*>(library.data()), library.size()), elf_end);
  const std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> tables(
      elf ? dwarf_getcfi_elf(elf.get()) : nullptr, dwarf_cfi_end);
  const auto code = tables ? code_segment_at(elf.get(), registers->return_offset) : std::nullopt;
  if (!code) return fail("the library has no unwind tables");

  Frame frame{code->p_vaddr + registers->return_offset - code->p_offset,
              registers->stack_pointer + sizeof(uint64_t), registers->frame_pointer};
  const Unwinder unwinder(tables.get(), stack.substr(sizeof(CallRegisters)),
                          registers->stack_pointer, *first_return - frame.return_address);
  const std::vector<DynamicSymbol> symbols = HostElf(library).dynamic_symbols();
  std::string names;
  for (size_t count = 0; frame.return_address - code->p_vaddr < code->p_filesz; ++count) {
    if (count == kMaxFrames) return fail("the stack has no end");
    names.append(function_at(symbols, frame.return_address - 1)).push_back('\n');
    frame = TRY(unwinder.caller_of(frame));
  }
  return names;
}

}  // namespace cuwarden

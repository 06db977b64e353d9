#include "sensor/ebpf/assembler.h"

#include "model/generator.h"
#include "platform/call_stack.h"
#include "sensor/load_calls.h"

namespace cuwarden {
namespace {

static_assert(sizeof(cw_call_registers) == sizeof(CallRegisters) &&
              CW_STACK_SIZE == kCallStackSize);
static_assert(CW_TORCH_LIBRARY == kTorchLibrary);

constexpr size_t kFirstCopyWeight = 128;

template <class Value>
Value look_up(Generations<uint64_t, Value>& table, uint64_t id) {
  const Value* found = id == 0 ? nullptr : table.find(id);
  return found != nullptr ? *found : nullptr;
}

}  // namespace

void Assembler::take(Bytes record) {
  switch (read_at<uint32_t>(record, 0).value_or(0)) {
    case CW_RECORD_PROCESS:
      if (const auto process = read_at<cw_process_record>(record, 0)) {
        processes_.put(process->id, std::make_shared<const HostProcess>(seen_process(*process)));
        weight_ += record.size();
      }
      break;
    case CW_RECORD_FILE:
      if (const auto file = read_at<cw_file_record>(record, 0)) {
        files_.put(file->id, std::make_shared<const HostFile>(seen_file(*file)));
        weight_ += record.size();
      }
      break;
    case CW_RECORD_MODULE:
      if (const auto module = read_at<cw_module_record>(record, 0)) take_module(*module);
      break;
    case CW_RECORD_PIECE:
      if (const auto piece = read_at<cw_piece_record>(record, 0)) {
        take_piece(*piece, record.substr(sizeof *piece, piece->size));
      }
      break;
    case CW_RECORD_STACK:
      if (const auto load_id = read_at<uint64_t>(record, offsetof(cw_stack_record, load_id))) {
        const auto size = read_at<uint32_t>(record, offsetof(cw_stack_record, size)).value_or(0);
        stacks_.put(*load_id,
                    std::make_shared<const std::string>(record.substr(
                        offsetof(cw_stack_record, registers), sizeof(CallRegisters) + size)));
        weight_ += record.size();
      }
      break;
    default:
      break;
  }
}

void Assembler::turn_over() {
  processes_.turn_over();
  files_.turn_over();
  firsts_.turn_over();
  stacks_.turn_over();
  weight_ = 0;
}

void Assembler::give_up_on_stalled() {
  std::vector<uint64_t> stalled;
  for (auto& [id, module] : unfinished_) {
    if (std::exchange(module.has_moved, false)) continue;
    module.capture.loss = CW_LOSS_STALLED;
    stalled.push_back(id);
  }
  for (const uint64_t id : stalled) finish(id);
}

std::shared_ptr<const HostProcess> Assembler::process(uint64_t id) {
  return look_up(processes_, id);
}

void Assembler::take_module(const cw_module_record& record) {
  Capture capture{record};
  capture.process = process(record.process);
  capture.file = look_up(files_, record.file);
  if (record.origin == CW_ORIGIN_MEMORY) capture.caller = look_up(files_, record.caller);
  capture.stack = look_up(stacks_, record.load_id);
  const bool needs_file = record.is_left_in_file != 0 || record.origin == CW_ORIGIN_PATH;
  // What is missing had no room in the ring, or came too long ago.
  if (!capture.process || record.api >= kLoadCalls.size() || unfinished_.contains(record.id) ||
      (needs_file && !capture.file && record.fault == CW_FAULT_NONE)) {
    capture.loss = CW_LOSS_NO_ROOM;
  }
  if (capture.loss || record.fault != CW_FAULT_NONE) return output_.finish(std::move(capture));
  if (record.repeats != 0) return take_repeat(std::move(capture));
  if (record.may_be_repeated != 0 || record.is_left_in_file != 0) {
    capture.first = firsts_.put(record.id, std::make_shared<FirstCopy>());
    weight_ += kFirstCopyWeight;
  }
  if (record.is_left_in_file != 0) return output_.finish(std::move(capture));
  capture.copy = std::make_shared<ModuleCopy>();
  output_.pin(capture.copy);
  unfinished_[record.id].capture = std::move(capture);
}

void Assembler::take_repeat(Capture capture) {
  capture.first = look_up(firsts_, capture.record.repeats);
  if (!capture.first) capture.loss = CW_LOSS_NO_ROOM;
  if (const auto first = unfinished_.find(capture.record.repeats); first != unfinished_.end()) {
    first->second.repeats.push_back(std::move(capture));
  } else {
    output_.finish(std::move(capture));
  }
}

void Assembler::take_piece(const cw_piece_record& piece, Bytes bytes) {
  const auto found = unfinished_.find(piece.module);
  if (found == unfinished_.end()) return output_.refund(piece.account, piece.charge);
  Unfinished& module = found->second;
  cw_module_record& record = module.capture.record;
  module.capture.copy->append(bytes);
  module.received += bytes.size();
  module.has_moved = true;
  record.charge += piece.charge;
  switch (piece.state) {
    case CW_PIECE_MORE:
      return;
    case CW_PIECE_LAST:
      if (record.is_hashed == 0) record.size = module.received;
      break;
    case CW_PIECE_TRUNCATED:
      record.fault = CW_FAULT_TRUNCATED;
      break;
    case CW_PIECE_OVERSIZED:
      record.fault = CW_FAULT_OVERSIZED;
      break;
    case CW_PIECE_CANCELLED:
      module.capture.is_cancelled = true;
      break;
    default:
      module.capture.loss = CW_LOSS_NO_ROOM;
  }
  finish(piece.module);
}

void Assembler::finish(uint64_t id) {
  Unfinished module = std::move(unfinished_.extract(id).mapped());
  Capture& capture = module.capture;
  if (capture.loss || capture.is_cancelled || capture.record.fault != CW_FAULT_NONE) {
    capture.copy = nullptr;
    capture.first = nullptr;
  }
  output_.finish(std::move(capture));
  for (Capture& repeat : module.repeats) output_.finish(std::move(repeat));
}

}  // namespace cuwarden

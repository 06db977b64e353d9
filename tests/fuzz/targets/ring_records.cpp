// An input is a series of records, each as a byte for what the agent does next, a byte for its size
// and its start. Process and file records are long, so the rest of those repeats their last byte.

#include <deque>

#include "sensor/ebpf/assembler.h"
#include "target.h"

namespace cuwarden::fuzz {
namespace {

std::string take_record(Bytes& input) {
  const size_t size = read_at<uint8_t>(input, 1).value_or(0);
  std::string record(input.substr(2, size));
  input.remove_prefix(2 + record.size());
  const auto kind = read_at<uint32_t>(record, 0);
  if (size % 2 == 1) return record;
  if (kind == CW_RECORD_PROCESS) record.resize(sizeof(cw_process_record), record.back());
  if (kind == CW_RECORD_FILE) record.resize(sizeof(cw_file_record), record.back());
  return record;
}

}  // namespace

void run(Bytes input) {
  size_t started = 0;
  size_t finished = 0;
  std::deque<ExactCopy> ring;
  std::shared_ptr<ModuleCopy> pinned;
  const auto finish = [&](const Capture& capture) {
    ++finished;
    if (capture.loss || capture.is_cancelled || capture.record.fault != CW_FAULT_NONE) return;
    check(capture.process && (capture.copy || capture.first), "a module is whole or lost");
    if (!capture.copy || capture.record.is_hashed != 0) return;
    const auto digest = capture.copy->digest();
    const auto bytes = capture.copy->bytes();
    check(digest && bytes && bytes->size() == capture.record.size && *digest == sha256(*bytes),
          "the digest is that of the bytes that are judged");
  };
  Assembler assembler({finish, [&](const auto& copy) { pinned = copy; }, [](auto...) {}});
  while (input.size() >= 2) {
    const char next = input[0];
    const Bytes record = ring.emplace_back(take_record(input)).bytes();
    const auto module = read_at<cw_module_record>(record, 0);
    if (module && module->kind == CW_RECORD_MODULE) ++started;
    assembler.take(record);
    if (next == 1) assembler.turn_over();
    if (next == 2) assembler.give_up_on_stalled();
    if (next == 3 && pinned) pinned->move_piece_out_of_ring();
  }
  assembler.give_up_on_stalled();
  assembler.give_up_on_stalled();
  check(finished == started, "each module comes out exactly once");
}

}  // namespace cuwarden::fuzz

#include "sensor/inprocess/library/capture.h"

#include "base/module_extent.h"
#include "sensor/inprocess/library/connection.h"
#include "sensor/inprocess/library/settings.h"
#include "sensor/inprocess/library/system.h"

namespace cuwarden::sensor {
namespace {

using protocol::Answer;
using protocol::PartHeader;

// Remembers the last page that it found readable, as measuring asks about the first many times.
struct Probe {
  mutable uintptr_t readable_page = 0;

  static cw_u64 readable(const void* context, const char* start, cw_u64 wanted) {
    const Probe& probe = *static_cast<const Probe*>(context);
    const uintptr_t first = address_of(start);
    size_t count = 0;
    if (probe.readable_page != 0 && first - probe.readable_page < kPageSize) {
      count = probe.readable_page + kPageSize - first;
      if (count >= wanted) return wanted;
    }
    count += readable_bytes(pointer_to<char>(first + count), wanted - count);
    if (count != 0) probe.readable_page = (first + count - 1) & ~(kPageSize - 1);
    return count;
  }

  template <class T>
  bool read(uintptr_t address, T& value) const {
    if (readable(this, pointer_to<const char>(address), sizeof value) < sizeof value) return false;
    __builtin_memcpy(&value, pointer_to<const char>(address), sizeof value);
    return true;
  }
};

// Sends one load, once.
class Transfer {
 public:
  Transfer(Connection& connection, const HookedCall& load, bool repeat)
      : connection_(connection), load_(load), repeat_(repeat) {}

  bool send() {
    if (load_.file != nullptr) return send_file(*load_.file);
    cw_wrapper wrapper{};
    if (!probe_.read(load_.input, wrapper.magic) || wrapper.magic != CW_WRAPPER_MAGIC) {
      return send_module(load_.input, true);
    }
    if (!probe_.read(load_.input, wrapper) || (wrapper.version != 1 && wrapper.version != 2)) {
      return send_fault(CW_FAULT_BAD_WRAPPER);
    }
    uintptr_t module = wrapper.fatbin;
    const uintptr_t list = wrapper.version == 2 ? wrapper.prelinked : 0;
    for (uint32_t index = 0;; ++index) {
      uintptr_t next = 0;
      const bool listed = list == 0 || (probe_.read(list + index * sizeof next, next) &&
                                        index + 2 < CW_MAX_MODULES_PER_LOAD);
      const bool last = listed && next == 0;
      const bool sent = send_module(module, last);
      if (!sent || last) return sent;
      if (!listed) return send_fault(CW_FAULT_BAD_WRAPPER);
      module = next;
    }
  }

 private:
  PartHeader header(cw_fault fault, bool last) const {
    PartHeader part{};
    part.driver_address = load_.driver_address;
    part.site = load_.site;
    part.fault = fault;
    part.api = load_.api;
    part.is_path = load_.file != nullptr ? 1 : 0;
    part.is_last = last ? 1 : 0;
    return part;
  }

  bool send_fault(cw_fault fault) { return connection_.send(header(fault, true), {}); }

  bool sends_bytes(uint64_t size) const {
    return size != 0 && (repeat_ || size <= protocol::kMaxSentUnasked);
  }

  cw_extent measure(const char* start) const {
    if (start == nullptr) return {0, CW_FAULT_NULL};
    if (Probe::readable(&probe_, start, 1) == 0) return {0, CW_FAULT_UNMAPPED};
    const cw_extent extent = cw_measure(start, Probe::readable, &probe_);
    if (extent.fault != CW_FAULT_NONE) return {0, extent.fault};
    if (total_ + extent.size > protocol::kMaxLoadSize) return {0, CW_FAULT_OVERSIZED};
    if (sends_bytes(extent.size) && Probe::readable(&probe_, start, extent.size) < extent.size)
      return {0, CW_FAULT_TRUNCATED};
    return extent;
  }

  bool send_module(uintptr_t address, bool last) {
    const char* start = pointer_to<const char>(address);
    const cw_extent extent = measure(start);
    total_ += extent.size;
    PartHeader part = header(extent.fault, last);
    part.address = address;
    part.size = extent.size;
    part.has_bytes = sends_bytes(extent.size) ? 1 : 0;
    return connection_.send(part, part.has_bytes != 0 ? std::string_view(start, extent.size) : "");
  }

  bool send_file(const PathFile& file) {
    PartHeader part = header(file.fault(), true);
    part.path_size = static_cast<uint32_t>(file.path().size());
    if (file.fault() == CW_FAULT_NO_FILE) part.error_number = -file.descriptor();
    return connection_.send(part, file.path(), file.descriptor());
  }

  Connection& connection_;
  const HookedCall& load_;
  Probe probe_;
  uint64_t total_ = 0;
  bool repeat_;
};

// Gives kRepeat if there was no verdict.
Answer exchange(const HookedCall& load) {
  Connection connection;
  Answer answer = Answer::kRepeat;
  if (!connection.open()) return answer;
  for (const bool repeat : {false, true}) {
    if (!Transfer(connection, load, repeat).send() || !connection.receive(&answer, sizeof answer) ||
        answer != Answer::kRepeat) {
      break;
    }
  }
  return answer;
}

}  // namespace

bool report_load(const HookedCall& load) {
  protocol::Board* board = settings().board;
  const Answer answer = board != nullptr ? exchange(load) : Answer::kRepeat;
  if (board != nullptr && answer == Answer::kRepeat) ++board->lost;
  // Without a verdict, a run that enforces fails closed and any other goes on.
  return settings().mode != protocol::Mode::kEnforce || answer == Answer::kAllow;
}

}  // namespace cuwarden::sensor

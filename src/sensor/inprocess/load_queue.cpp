#include "sensor/inprocess/load_queue.h"

#include <algorithm>

#include "gpucode/module_reader.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxWaitingBytes = 32 << 20;
constexpr size_t kBytesPerLoad = 4096;
// So that a process can go on while a few of its large modules are being explained.
constexpr size_t kLargestLease = kMaxWaitingBytes / 4;

}  // namespace

LoadQueue::LoadQueue(LoadHandler& handler, std::atomic<uint64_t>& lost)
    : handler_(handler), lost_(lost), leases_(kMaxWaitingBytes) {}

bool LoadQueue::handle_now(TakenLoad& taken) {
  std::vector<LoadedModule>& modules = taken.load.modules;
  for (size_t i = 0; i < modules.size(); ++i) {
    if (!taken.parts[i].in_file) continue;
    if (const Status hashed = hash_file_part(taken, i); !hashed) {
      taken.needs_caller = true;
      modules[i].digest.reset();
      modules[i].fault = hashed.error().message;
    }
  }
  // A buffer that no verdict needs serves the next load.
  const auto kept = taken.needs_caller ? std::make_shared<Buffer>(std::move(taken.kept)) : nullptr;
  for (size_t i = 0; i < modules.size(); ++i) {
    const auto at = taken.parts[i].kept_at;
    if (!at) continue;
    const Bytes bytes = (kept ? *kept : taken.kept).bytes().substr(*at, modules[i].size);
    modules[i].format = format_of(bytes);
    if (kept) modules[i].bytes = [kept, bytes] { return bytes; };
  }
  if (!kept) taken.load.caller = {};
  static std::atomic<uint64_t> last_id{0};
  taken.load.id = ++last_id;
  taken.load.lease = leases_.take(kBytesPerLoad + std::min(kept ? kept->size() : 0, kLargestLease));
  const LoadHandler::Answer answer = handler_.on_load(std::exchange(taken.load, {}));
  if (answer == LoadHandler::Answer::kUnchecked) ++lost_;
  return answer == LoadHandler::Answer::kAllow;
}

void LoadQueue::handle_soon(TakenLoad& taken) {
  const bool has_hashing_left = std::any_of(taken.parts.begin(), taken.parts.end(),
                                            [](const auto& part) { return part.in_file; });
  if (!has_hashing_left && waiting_bytes_ == 0) {
    handle_now(taken);
    return;
  }
  const size_t size = kBytesPerLoad + taken.kept.capacity();
  waiting_bytes_ += size;
  thread_.post(0, [this, size, moved = std::make_shared<TakenLoad>(std::move(taken))] {
    try {
      handle_now(*moved);
    } catch (const std::bad_alloc&) {
      ++lost_;
    }
    waiting_bytes_ -= size;
  });
  taken = {};
  while (waiting_bytes_ > kMaxWaitingBytes) thread_.wait_until_idle(std::chrono::milliseconds(10));
}

Status LoadQueue::hash_file_part(TakenLoad& taken, size_t index) {
  LoadedModule& module = taken.load.modules[index];
  TakenLoad::Part& part = taken.parts[index];
  const FileBytes source = part.in_file.value_or(FileBytes{});
  const Digest digest = TRY(source.file->digest_of(source.offset, module.size));
  module.digest = digest;
  if (!handler_.needs_bytes(taken.load.ref, digest, taken.load.time)) return Ok{};
  taken.needs_caller = true;

  // The copy is hashed again, so that the digest is always that of the bytes that are judged.
  const size_t start = taken.kept.size();
  TRY(taken.kept.resize(start + module.size));
  TRY(source.file->read(taken.kept.data() + start, source.offset, module.size));
  part.kept_at = start;
  module.digest = sha256(taken.kept.bytes().substr(start));
  return Ok{};
}

}  // namespace cuwarden

#include "sensor/inprocess/load_queue.h"

#include <algorithm>

namespace cuwarden {
namespace {

constexpr size_t kMaxWaitingBytes = 32 << 20;
constexpr size_t kBytesPerLoad = 4096;

}  // namespace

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
  for (size_t i = 0; i < modules.size(); ++i) {
    if (const auto at = taken.parts[i].kept_at)
      modules[i].bytes = taken.kept.bytes().substr(*at, modules[i].size);
  }
  if (!taken.needs_caller) taken.load.caller = {};
  return handler_.on_load(taken.load);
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
  if (!handler_.needs_bytes(digest, taken.load.time)) return Ok{};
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

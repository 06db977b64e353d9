#include "sensor/ebpf/restore_watch.h"

#include <bpf/libbpf.h>

#include <thread>

namespace cuwarden {
namespace {

// Placing probes holds up forks on the whole machine, and any process can call itself criu.
constexpr std::chrono::milliseconds kPauseBetweenRenewals(250);

}  // namespace

Status RestoreWatch::open() {
  const auto take = [](void* context, void* pid, size_t /*size*/) {
    auto& self = *static_cast<RestoreWatch*>(context);
    self.restored_[*static_cast<pid_t*>(pid)] = self.probes_.describe(*static_cast<pid_t*>(pid));
    return 0;
  };
  ring_ = ring_buffer__new(probes_.restored_pids(), take, this, nullptr);
  if (ring_ == nullptr) return system_error("cannot watch for restored processes");
  link_ = TRY(probes_.watch_restores());
  return Ok{};
}

void RestoreWatch::step() {
  ring_buffer__poll(ring_, -1);
  if (restored_.empty()) return;
  const uint64_t time = nanoseconds_since_boot();
  drivers_.renew_probes();
  for (const auto& [pid, early] : std::exchange(restored_, {})) {
    // It gets its own program's path just after its name.
    auto record = probes_.describe(pid);
    if (!record) record = early;
    coverage_.on_restored(pid, time, record ? std::optional(seen_process(*record)) : std::nullopt);
  }
  std::this_thread::sleep_for(kPauseBetweenRenewals);
}

}  // namespace cuwarden

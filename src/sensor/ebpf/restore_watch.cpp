#include "sensor/ebpf/restore_watch.h"

#include <bpf/libbpf.h>

#include <thread>

namespace cuwarden {
namespace {

// Placing probes holds up forks on the whole machine, and a tenant can pose as CRIU in a user
// namespace.
constexpr std::chrono::milliseconds kPauseBetweenRenewals(250);
// libbpf reads for as long as there is more, so a flood would keep the probes from being renewed.
constexpr size_t kMaxRecordsInStep = 4096;

}  // namespace

Status RestoreWatch::open() {
  const auto take = [](void* context, void* pid, size_t /*size*/) {
    std::vector<pid_t>& pids = static_cast<RestoreWatch*>(context)->pids_;
    pids.push_back(*static_cast<pid_t*>(pid));
    return pids.size() < kMaxRecordsInStep ? 0 : -EAGAIN;
  };
  ring_ = ring_buffer__new(probes_.restored_pids(), take, this, nullptr);
  if (ring_ == nullptr) return system_error("cannot watch for restored processes");
  link_ = TRY(probes_.watch_restores());
  return Ok{};
}

void RestoreWatch::step() {
  ring_buffer__poll(ring_, -1);
  if (pids_.empty()) return;
  // Now, as a process may have ended by the time that the probes are renewed.
  std::map<pid_t, std::optional<cw_process_record>> restored;
  for (const pid_t pid : std::exchange(pids_, {})) {
    if (!restored.contains(pid)) restored[pid] = probes_.describe(pid);
  }
  const bool has_missed_any = atomically(probes_.shared().has_missed_restore).exchange(0) != 0;
  const uint64_t time = nanoseconds_since_boot();
  drivers_.renew_probes();
  if (has_missed_any) {
    coverage_.report({}, std::nullopt,
                     "so many processes acted like CRIU that a restore may have gone unnoticed");
  }
  for (const auto& [pid, early] : restored) {
    // It gets its own program's path just after its name.
    auto record = probes_.describe(pid);
    if (!record) record = early;
    coverage_.on_restored(pid, time, record ? std::optional(seen_process(*record)) : std::nullopt);
  }
  std::this_thread::sleep_for(kPauseBetweenRenewals);
}

}  // namespace cuwarden

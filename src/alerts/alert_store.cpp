#include "alerts/alert_store.h"

#include <sys/utsname.h>

#include <filesystem>

#include "alerts/alert_writer.h"
#include "alerts/pruning.h"
#include "base/thread.h"

namespace cuwarden {
namespace {

using namespace std::chrono_literals;

// Each costs a few fsyncs.
constexpr uint64_t kWritesBeforeGathering = 16;
constexpr uint64_t kRoomForGatheredBytes = 32 << 20;
constexpr size_t kMaxSources = 4096;
constexpr auto kFlushInterval = 250ms;
constexpr auto kEndOfBurst = 10s;
constexpr auto kTidyInterval = 1h;
// A little longer than a write waits for another process's lock.
constexpr auto kStuckDiskLimit = 6s;

Error stuck() {
  return fail("the state folder does not answer");
}

std::string place_of(const BaselineFile& baseline) {
  std::error_code ignored;
  return std::filesystem::absolute(baseline.path(), ignored).lexically_normal();
}

}  // namespace

AlertStore::AlertStore(Result<std::string> folder, StoreLimits limits,
                       std::function<void(const std::string&)> on_set_aside)
    : folder_(std::move(folder)),
      limits_(limits),
      on_set_aside_(std::move(on_set_aside)),
      room_(kRoomForGatheredBytes) {
  utsname names{};
  uname(&names);
  host_ = names.nodename;
}

AlertStore::~AlertStore() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  wake_.notify_one();
  if (background_.joinable()) background_.join();
}

Status AlertStore::open() {
  const std::lock_guard disk_lock(disk_mutex_);
  const Status written = write([](StateFolder&) { return Ok{}; }, Waiting::kSomeSeconds);
  return state_ ? Ok{} : written;
}

Result<uint64_t> AlertStore::record(const LoadEvent& finding, std::optional<Bytes> bytes) {
  return record(finding_of(finding, bytes, host_));
}

Result<uint64_t> AlertStore::record(const Gap& gap) {
  return record(finding_of(gap, host_));
}

// Null if there are too many.
AlertStore::Source* AlertStore::source_of(const Finding& finding) {
  if (sources_.size() >= kMaxSources && !sources_.contains(finding.source_key)) return nullptr;
  const auto [entry, is_new] = sources_.try_emplace(finding.source_key);
  if (is_new) {
    entry->second.first = finding.without_pointers();
    wake_.notify_one();
  }
  entry->second.last_seen = Clock::now();
  return &entry->second;
}

Result<uint64_t> AlertStore::record(const Finding& finding) {
  std::unique_lock lock(mutex_);
  Source* source = source_of(finding);
  const auto gather = [&] {
    uint64_t no_room = 0;
    source->gathered.add(finding, host_, source->wants_evidence ? room_ : no_room);
  };
  if (source != nullptr && source->writes >= kWritesBeforeGathering && !is_failing_ &&
      !(source->wants_evidence && finding.bytes && finding.bytes->size() > room_)) {
    gather();
    return source->alert;
  }
  lock.unlock();
  bool wants_evidence = true;
  Result<uint64_t> alert = write_now(finding, wants_evidence);
  lock.lock();
  source = source_of(finding);
  if (source == nullptr) return alert;
  if (!alert) {
    gather();
    return alert;
  }
  if (source->gathered.count == 0 || source->alert == 0) source->alert = *alert;
  ++source->writes;
  source->wants_evidence = wants_evidence;
  return alert;
}

Result<uint64_t> AlertStore::write_now(const Finding& finding, bool& wants_evidence) {
  const std::unique_lock disk_lock(disk_mutex_, is_failing_ ? 10ms : kStuckDiskLimit);
  if (!disk_lock) {
    is_failing_ = true;
    return stuck();
  }
  Batch batch;
  uint64_t no_room = 0;
  batch.add(finding, host_, no_room);
  uint64_t alert = 0;
  const auto work = [&](StateFolder& state) -> Status {
    AlertWriter writer(state, limits_);
    alert = TRY(writer.alert_for(finding));
    TRY(writer.add(alert, batch));
    if (finding.bytes && finding.digest)
      TRY(writer.keep_evidence(alert, *finding.digest, *finding.bytes));
    wants_evidence = !TRY(writer.has_enough_evidence(alert));
    return Ok{};
  };
  TRY(write(work, usual_waiting()));
  return alert;
}

Status AlertStore::write(const std::function<Status(StateFolder&)>& work, Waiting waiting) {
  if (!background_.joinable()) {
    try {
      background_ = thread_without_signals([this] { work_in_background(); });
    } catch (const std::system_error&) {
      // `flush` still writes what is gathered.
    }
  }
  Status written = try_to_write(work, waiting);
  if (!written && written.error().number == kDamagedDatabase && on_set_aside_) {
    state_.reset();
    const auto aside = StateFolder::set_aside(*folder_);
    if (aside) {
      on_set_aside_(*aside);
      are_baselines_kept_ = false;
      for (Source& source : unwritten_) source.alert = 0;
      const std::lock_guard lock(mutex_);
      for (auto& [key, source] : sources_) source.alert = source.writes = 0;
    }
    written = aside ? try_to_write(work, waiting) : aside.error();
  }
  is_failing_ = !written;
  return written;
}

Status AlertStore::try_to_write(const std::function<Status(StateFolder&)>& work, Waiting waiting) {
  if (!state_) {
    StateFolder opened = TRY(StateFolder::create(TRY(folder_), waiting));
    if (on_set_aside_) TRY(opened.database.check_whole());
    // On a full disk this fails, and the store is still of use once there is room.
    (void)opened.write([&] { return remove_expired(opened, limits_); }, Waiting::kNever);
    state_ = std::move(opened);
  }
  StateFolder& state = *state_;
  const auto all = [&]() -> Status {
    for (size_t i = 0; i < baselines_.size() && !are_baselines_kept_; ++i) {
      const BaselineFile& baseline = *baselines_[i];
      TRY(keep_baseline(state, limits_, place_of(baseline), baseline.digest(), baseline.bytes()));
    }
    return work(state);
  };
  TRY(state.write(all, waiting));
  are_baselines_kept_ = true;
  return Ok{};
}

Status AlertStore::flush() {
  const std::unique_lock disk_lock(disk_mutex_, kStuckDiskLimit);
  if (!disk_lock) return stuck();
  if (!unwritten_.empty()) TRY(write_gathered(Waiting::kSomeSeconds));
  return write_gathered(Waiting::kSomeSeconds);
}

Status AlertStore::write_gathered(Waiting waiting) {
  if (const std::lock_guard lock(mutex_); unwritten_.empty()) {
    for (auto& [key, source] : sources_) {
      if (source.gathered.count == 0) continue;
      unwritten_.push_back({.first = source.first,
                            .alert = source.alert,
                            .gathered = std::exchange(source.gathered, {})});
    }
    std::erase_if(sources_, [ended = Clock::now() - kEndOfBurst](const auto& entry) {
      return entry.second.last_seen < ended;
    });
    room_ = kRoomForGatheredBytes;
  }
  if (unwritten_.empty()) return Ok{};
  std::vector<uint64_t> alerts(unwritten_.size());
  const auto work = [&](StateFolder& state) -> Status {
    AlertWriter writer(state, limits_);
    for (size_t i = 0; i < unwritten_.size(); ++i) {
      Source& source = unwritten_[i];
      alerts[i] = source.alert;
      if (!TRY(writer.add(alerts[i], source.gathered))) {
        alerts[i] = TRY(writer.alert_for(source.first));
        TRY(writer.add(alerts[i], source.gathered));
      }
      source.wants_evidence = !TRY(writer.has_enough_evidence(alerts[i]));
    }
    return Ok{};
  };
  TRY(write(work, waiting));
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < unwritten_.size(); ++i) {
    const auto found = sources_.find(unwritten_[i].first.source_key);
    if (found == sources_.end()) continue;
    found->second.alert = alerts[i];
    found->second.wants_evidence = unwritten_[i].wants_evidence;
  }
  unwritten_.clear();
  return Ok{};
}

void AlertStore::use_baselines(std::vector<SharedBaseline> baselines) {
  const std::unique_lock disk_lock(disk_mutex_, kStuckDiskLimit);
  if (!disk_lock) return;
  baselines_ = std::move(baselines);
  are_baselines_kept_ = false;
  // If this fails, the next write keeps them.
  if (state_) (void)write([](StateFolder&) { return Ok{}; }, usual_waiting());
}

void AlertStore::tidy() {
  const auto work = [&](StateFolder& state) -> Status {
    state.restore_reserve();
    for (const SharedBaseline& baseline : baselines_) {
      TRY(state.database.run("UPDATE baselines SET last_seen = ? WHERE digest = ? AND path = ?",
                             {now(), digest_text(baseline->digest()), place_of(*baseline)}));
    }
    return remove_expired(state, limits_);
  };
  (void)write(work, usual_waiting());
}

void AlertStore::work_in_background() {
  auto next_tidy = Clock::now() + kTidyInterval;
  for (bool is_idle = false;;) {
    {
      std::unique_lock lock(mutex_);
      if (is_idle)
        wake_.wait_until(lock, next_tidy, [&] { return is_closing_ || !sources_.empty(); });
      if (wake_.wait_for(lock, kFlushInterval, [&] { return is_closing_; })) return;
    }
    const std::lock_guard disk_lock(disk_mutex_);
    // The next finding reports a fault that lasts.
    is_idle = static_cast<bool>(write_gathered(usual_waiting()));
    if (Clock::now() < next_tidy) continue;
    tidy();
    next_tidy = Clock::now() + kTidyInterval;
  }
}

}  // namespace cuwarden

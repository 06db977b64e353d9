#include "alerts/alert_store.h"

#include <filesystem>

#include "alerts/alert_writer.h"
#include "alerts/pruning.h"
#include "base/thread.h"
#include "platform/host_name.h"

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
// Twice as long as a write waits for another process's lock.
constexpr auto kStuckDiskLimit = 10s;

Result<uint64_t> without_number(const Status& status) {
  return status ? Result<uint64_t>(0) : status.error();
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
      host_(host_name()),
      room_(kRoomForGatheredBytes) {}

AlertStore::~AlertStore() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  wake_.notify_one();
  if (writer_.joinable()) writer_.join();
}

Status AlertStore::open() {
  TRY(on_writer([this] {
    const Status written = write([](StateFolder&) { return Ok{}; }, Waiting::kSomeSeconds);
    return without_number(state_ ? Ok{} : written);
  }));
  return Ok{};
}

Result<uint64_t> AlertStore::record(const LoadEvent& finding, std::optional<Bytes> bytes,
                                    std::shared_ptr<const void> owner) {
  if (auto alert = gather_if_due(finding_of(finding, bytes, host_))) return *alert;
  return on_writer([this, finding, bytes, kept = std::move(owner)] {
    return write_now(finding_of(finding, bytes, host_));
  });
}

Result<uint64_t> AlertStore::record(const Gap& gap, std::optional<Bytes> bytes,
                                    std::shared_ptr<const void> owner) {
  if (auto alert = gather_if_due(finding_of(gap, bytes, host_))) return *alert;
  return on_writer([this, gap, bytes, kept = std::move(owner)] {
    return write_now(finding_of(gap, bytes, host_));
  });
}

Result<uint64_t> AlertStore::on_writer(Job job) {
  std::unique_lock lock(mutex_);
  try {
    if (!writer_.joinable()) writer_ = thread_without_signals([this] { work(); });
    auto result = jobs_.emplace_back(std::move(job)).get_future();
    wake_.notify_one();
    lock.unlock();
    if (result.wait_for(kStuckDiskLimit) == std::future_status::ready) return result.get();
  } catch (const std::exception& error) {
    return fail("there is no memory or no thread to write with: {}", error.what());
  }
  lock.lock();
  is_failing_ = true;
  return last_fault_ = {"the state folder does not answer", EIO};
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

void AlertStore::gather(const Finding& finding, Source& source) {
  uint64_t no_room = 0;
  source.gathered.add(finding, host_, source.wants_evidence ? room_ : no_room);
}

std::optional<Result<uint64_t>> AlertStore::gather_if_due(const Finding& finding) {
  const std::lock_guard lock(mutex_);
  Source* source = source_of(finding);
  if (is_failing_ && (is_writing_ || !jobs_.empty())) {
    if (source != nullptr) gather(finding, *source);
    return last_fault_;
  }
  if (source == nullptr || source->writes < (finding.is_low ? 1 : kWritesBeforeGathering) ||
      is_failing_ || (source->wants_evidence && finding.bytes && finding.bytes->size() > room_)) {
    return std::nullopt;
  }
  gather(finding, *source);
  return source->alert;
}

Result<uint64_t> AlertStore::write_now(const Finding& finding) {
  bool wants_evidence = true;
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
  const Status written = write(work, usual_waiting());
  const std::lock_guard lock(mutex_);
  Source* source = source_of(finding);
  if (!written && source != nullptr) gather(finding, *source);
  TRY(written);
  if (source == nullptr) return alert;
  if (source->gathered.count == 0 || source->alert == 0) source->alert = alert;
  ++source->writes;
  source->wants_evidence = wants_evidence;
  return alert;
}

Status AlertStore::write(const std::function<Status(StateFolder&)>& work, Waiting waiting) {
  Status written = try_to_write(work, waiting);
  if (!written && written.error().number == kDamagedDatabase && on_set_aside_) {
    state_.reset();
    const auto aside = StateFolder::set_aside(*folder_);
    if (aside) {
      on_set_aside_(*aside);
      kept_baselines_.clear();
      for (Source& source : unwritten_) source.alert = 0;
      const std::lock_guard lock(mutex_);
      for (auto& [key, source] : sources_) source.alert = source.writes = 0;
    }
    written = aside ? try_to_write(work, waiting) : aside.error();
  }
  const std::lock_guard lock(mutex_);
  is_failing_ = !written;
  if (!written) last_fault_ = written.error();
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
  std::unique_lock lock(mutex_);
  const std::vector<SharedBaseline> baselines = baselines_;
  lock.unlock();
  const auto all = [&]() -> Status {
    for (size_t i = 0; i < baselines.size() && baselines != kept_baselines_; ++i) {
      TRY(keep_baseline(state, limits_, place_of(*baselines[i]), *baselines[i]));
    }
    return work(state);
  };
  TRY(state.write(all, waiting));
  kept_baselines_ = baselines;
  return Ok{};
}

Status AlertStore::flush() {
  if (const std::lock_guard lock(mutex_); !writer_.joinable()) return Ok{};
  TRY(on_writer([this]() -> Result<uint64_t> {
    if (!unwritten_.empty()) TRY(write_gathered(Waiting::kSomeSeconds));
    return without_number(write_gathered(Waiting::kSomeSeconds));
  }));
  return Ok{};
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
  {
    const std::lock_guard lock(mutex_);
    if (baselines_ == baselines) return;
    baselines_ = std::move(baselines);
    if (!writer_.joinable() || is_failing_) return;
  }
  // If this fails, the next write keeps them.
  (void)on_writer(
      [this] { return without_number(write([](StateFolder&) { return Ok{}; }, usual_waiting())); });
}

void AlertStore::tidy() {
  const auto work = [&](StateFolder& state) -> Status {
    state.restore_reserve();
    for (const SharedBaseline& baseline : kept_baselines_) {
      TRY(state.database.run("UPDATE baselines SET last_seen = ? WHERE digest = ? AND path = ?",
                             {now(), digest_text(baseline->digest()), place_of(*baseline)}));
    }
    return remove_expired(state, limits_);
  };
  (void)write(work, usual_waiting());
}

void AlertStore::work() {
  auto next_tidy = Clock::now() + kTidyInterval;
  auto next_flush = Clock::now();
  for (std::unique_lock lock(mutex_); !is_closing_; is_writing_ = false) {
    wake_.wait_until(lock, next_tidy, [this] {
      return is_closing_ || !jobs_.empty() || !sources_.empty() || !unwritten_.empty();
    });
    wake_.wait_until(lock, next_flush, [this] { return is_closing_ || !jobs_.empty(); });
    std::packaged_task<Result<uint64_t>()> job;
    if (!jobs_.empty()) {
      job = std::move(jobs_.front());
      jobs_.pop_front();
    }
    is_writing_ = true;
    lock.unlock();
    if (job.valid()) std::exchange(job, {})();
    if (Clock::now() >= next_flush) {
      // The next finding reports a fault that lasts.
      (void)write_gathered(usual_waiting());
      next_flush = Clock::now() + kFlushInterval;
    }
    if (Clock::now() >= next_tidy) {
      tidy();
      next_tidy = Clock::now() + kTidyInterval;
    }
    lock.lock();
  }
}

}  // namespace cuwarden

#include "alerts/alert_store.h"

#include <sys/utsname.h>

#include <csignal>
#include <filesystem>
#include <set>

#include "alerts/alert_writer.h"
#include "alerts/pruning.h"
#include "base/file.h"

namespace cuwarden {
namespace {

using namespace std::chrono_literals;

// Each costs a few fsyncs, for which the job may be waiting.
constexpr uint64_t kWritesBeforeGathering = 16;
constexpr uint64_t kRoomForGatheredBytes = 32 << 20;
constexpr size_t kMaxSources = 4096;
constexpr auto kFlushInterval = 250ms;
constexpr auto kEndOfBurst = 10s;
constexpr auto kTidyInterval = 1h;

}  // namespace

Result<std::unique_ptr<AlertStore>> AlertStore::open(const std::string& folder,
                                                     StoreLimits limits) {
  auto store = std::make_unique<AlertStore>(TRY(StateFolder::create(folder)), limits);
  // On a full disk this fails, and the store is still of use once there is room.
  (void)store->tidy();
  // Signals are for the threads that expect them.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  store->background_ = std::thread(&AlertStore::work_in_background, store.get());
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return store;
}

AlertStore::AlertStore(StateFolder state, StoreLimits limits)
    : limits_(limits), state_(std::move(state)), room_(kRoomForGatheredBytes) {
  utsname names{};
  uname(&names);
  host_ = names.nodename;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory throws.
AlertStore::~AlertStore() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  wake_.notify_one();
  if (background_.joinable()) background_.join();
  (void)flush();
}

Result<uint64_t> AlertStore::record(const LoadEvent& finding, std::optional<Bytes> bytes) {
  return record(finding_of(finding, bytes, host_));
}

Result<uint64_t> AlertStore::record(const Gap& gap) {
  return record(finding_of(gap, host_));
}

std::optional<uint64_t> AlertStore::gather(const Finding& finding) {
  const std::lock_guard lock(mutex_);
  const auto found = sources_.find(finding.source_key);
  if (found == sources_.end() || found->second.writes < kWritesBeforeGathering) return std::nullopt;
  Source& source = found->second;
  if (source.wants_evidence && finding.bytes && finding.bytes->size() > room_) return std::nullopt;
  uint64_t no_room = 0;
  source.gathered.add(finding, host_, source.wants_evidence ? room_ : no_room);
  source.last_seen = Clock::now();
  return source.alert;
}

Result<uint64_t> AlertStore::record(const Finding& finding) {
  if (const auto alert = gather(finding)) return *alert;
  Batch batch;
  uint64_t no_room = 0;
  batch.add(finding, host_, no_room);

  const std::lock_guard disk_lock(disk_mutex_);
  uint64_t alert = 0;
  bool has_enough = false;
  TRY(write([&]() -> Status {
    AlertWriter writer(state_, limits_);
    alert = TRY(writer.alert_for(finding));
    TRY(writer.add(alert, batch));
    if (finding.bytes && finding.module->digest) {
      TRY(writer.keep_evidence(alert, *finding.module->digest, *finding.bytes));
    }
    has_enough = TRY(writer.has_enough_evidence(alert));
    return Ok{};
  }));
  const std::lock_guard lock(mutex_);
  if (sources_.size() < kMaxSources || sources_.contains(finding.source_key)) {
    Source& source = sources_[finding.source_key];
    if (source.gathered.count == 0) source.alert = alert;
    ++source.writes;
    source.wants_evidence = !has_enough;
    source.last_seen = Clock::now();
    wake_.notify_one();
  }
  return alert;
}

// A store that is slow to fail, as when a stopped process holds its lock, is left alone for a
// while, so that it takes a small part of the job's time at most.
Status AlertStore::write(const std::function<Status()>& work) {
  const auto start = Clock::now();
  if (start < next_attempt_) return last_fault_;
  Status written = state_.write(work);
  if (!written) {
    last_fault_ = written.error();
    next_attempt_ = start + 20 * (Clock::now() - start);
  }
  return written;
}

Status AlertStore::flush() {
  const std::lock_guard disk_lock(disk_mutex_);
  Due due;
  {
    const std::lock_guard lock(mutex_);
    due = std::exchange(unwritten_, {});
    for (auto& [key, source] : sources_) {
      if (source.gathered.count == 0) continue;
      due.emplace_back(
          key, Source{.alert = source.alert, .gathered = std::exchange(source.gathered, {})});
    }
    std::erase_if(sources_, [ended = Clock::now() - kEndOfBurst](const auto& entry) {
      return entry.second.last_seen < ended;
    });
    room_ = kRoomForGatheredBytes;
  }
  if (due.empty()) return Ok{};
  std::set<std::string> gone;
  Status written = write([&]() -> Status {
    AlertWriter writer(state_, limits_);
    for (auto& [key, source] : due) {
      if (!TRY(writer.add(source.alert, source.gathered))) gone.insert(key);
      source.wants_evidence = !TRY(writer.has_enough_evidence(source.alert));
    }
    return Ok{};
  });
  const std::lock_guard lock(mutex_);
  for (const auto& [key, source] : due) {
    const auto found = sources_.find(key);
    if (found == sources_.end()) continue;
    found->second.wants_evidence = source.wants_evidence;
    // Its next finding then goes to the disk itself, and meets the fault or gets a new alert.
    if (!written || gone.contains(key)) found->second.writes = 0;
  }
  if (!written) unwritten_ = std::move(due);
  return written;
}

void AlertStore::release_baselines() {
  const std::lock_guard disk_lock(disk_mutex_);
  baselines_in_use_.clear();
}

Status AlertStore::remember_baseline(const std::string& path, Bytes bytes) {
  std::error_code ignored;
  const std::string place = std::filesystem::absolute(path, ignored).lexically_normal();
  const Digest digest = sha256(bytes);
  const std::lock_guard disk_lock(disk_mutex_);
  baselines_in_use_[place] = digest;
  return write([&] { return keep_baseline(state_, limits_, place, digest, bytes); });
}

Status AlertStore::tidy() {
  const std::lock_guard disk_lock(disk_mutex_);
  state_.restore_reserve();
  return write([&]() -> Status {
    for (const auto& [path, digest] : baselines_in_use_) {
      TRY(state_.database.run("UPDATE baselines SET last_seen = ? WHERE digest = ? AND path = ?",
                              {now(), digest_text(digest), path}));
    }
    return remove_expired(state_, limits_);
  });
}

void AlertStore::work_in_background() {
  auto next_tidy = Clock::now() + kTidyInterval;
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait_until(lock, next_tidy,
                     [&] { return is_closing_ || !sources_.empty() || !unwritten_.empty(); });
    if (wake_.wait_for(lock, kFlushInterval, [&] { return is_closing_; })) return;
    lock.unlock();
    // The next finding reports a fault that lasts.
    (void)flush();
    if (Clock::now() >= next_tidy) {
      (void)tidy();
      next_tidy = Clock::now() + kTidyInterval;
    }
    lock.lock();
  }
}

}  // namespace cuwarden

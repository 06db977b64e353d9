#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <thread>
#include <unordered_map>

#include "alerts/finding.h"
#include "alerts/state_folder.h"
#include "alerts/store_limits.h"
#include "baseline/baseline_file.h"

namespace cuwarden {

// Groups findings into alerts, and keeps them with their evidence in a state folder that several
// processes may share. It never parses a module. Threads may share it.
//
// An alert is on disk when `record` gives its number, and so are the first findings from each
// source. The rest of a burst is gathered, and written by a thread a few times a second. So is all
// that comes while the folder is locked, full or out of reach.
class AlertStore {
 public:
  // With `on_set_aside` it replaces a damaged database, and tells where the old one went.
  explicit AlertStore(Result<std::string> folder, StoreLimits limits = {},
                      std::function<void(const std::string&)> on_set_aside = {});
  // Waits for a write that is under way.
  ~AlertStore();

  // Otherwise the folder is not touched before the first finding.
  Status open();

  // These give the alert's number, or why it has none yet. They wait some seconds at most. `bytes`
  // are the module's, and `owner` keeps them valid for a write that takes longer.
  Result<uint64_t> record(const LoadEvent& finding, std::optional<Bytes> bytes,
                          std::shared_ptr<const void> owner = {});
  Result<uint64_t> record(const Gap& gap, std::optional<Bytes> bytes = {},
                          std::shared_ptr<const void> owner = {});

  // Notes where they are and keeps copies, for `explain`. Earlier ones may now expire.
  void use_baselines(std::vector<SharedBaseline> baselines);

  // Writes what has been gathered.
  Status flush();
  // Whether the last write has failed.
  bool is_failing() const { return is_failing_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Source {
    Finding first;  // Without its pointers. It finds the alert if that is 0, or gone.
    uint64_t alert = 0;
    uint64_t writes = 0;
    bool wants_evidence = true;
    Clock::time_point last_seen;
    Batch gathered;
  };

  using Job = std::function<Result<uint64_t>()>;

  std::optional<Result<uint64_t>> gather_if_due(const Finding& finding);
  Result<uint64_t> on_writer(Job job);
  // These need `mutex_`.
  Source* source_of(const Finding& finding);
  void gather(const Finding& finding, Source& source);

  // These run on the writer, the only thread that touches the disk.
  void work();
  Result<uint64_t> write_now(const Finding& finding);
  Status write(const std::function<Status(StateFolder&)>& work, Waiting waiting);
  Status try_to_write(const std::function<Status(StateFolder&)>& work, Waiting waiting);
  Status write_gathered(Waiting waiting);
  void tidy();
  Waiting usual_waiting() const { return is_failing_ ? Waiting::kNever : Waiting::kSomeSeconds; }

  const Result<std::string> folder_;
  const StoreLimits limits_;
  const std::function<void(const std::string&)> on_set_aside_;
  std::string host_;
  std::atomic<bool> is_failing_{false};

  // The writer's own:
  std::optional<StateFolder> state_;
  std::vector<SharedBaseline> kept_baselines_;
  std::vector<Source> unwritten_;  // Taken from `sources_` by a write that failed.

  std::mutex mutex_;
  std::unordered_map<std::string, Source> sources_;
  uint64_t room_;  // For the bytes of gathered modules.
  std::vector<SharedBaseline> baselines_;
  std::deque<std::packaged_task<Result<uint64_t>()>> jobs_;
  bool is_writing_ = false;
  Error last_fault_;
  bool is_closing_ = false;
  std::condition_variable wake_;
  std::thread writer_;  // Started at first need.
};

}  // namespace cuwarden

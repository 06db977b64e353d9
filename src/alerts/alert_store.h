#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "alerts/finding.h"
#include "alerts/state_folder.h"
#include "alerts/store_limits.h"
#include "model/recorder.h"

namespace cuwarden {

// Groups findings into alerts, and keeps them with their evidence in a state folder that several
// processes may share. It never parses a module.
//
// An alert is on disk when `record` gives its number, and so are the first findings from each
// source. The rest of a burst is gathered, and written by a thread a few times a second.
class AlertStore : public Recorder {
 public:
  static Result<std::unique_ptr<AlertStore>> open(const std::string& folder,
                                                  StoreLimits limits = {});

  AlertStore(StateFolder state, StoreLimits limits);
  ~AlertStore() override;

  Result<uint64_t> record(const LoadEvent& finding, std::optional<Bytes> bytes) override;
  Result<uint64_t> record(const Gap& gap) override;

  // Those that were remembered are no longer in use, and may expire.
  void release_baselines();
  // Notes where a baseline is and keeps a copy, for `explain`.
  Status remember_baseline(const std::string& path, Bytes bytes);

  // Writes what has been gathered. The destructor does so too.
  Status flush();

 private:
  using Clock = std::chrono::steady_clock;

  struct Source {
    uint64_t alert = 0;
    uint64_t writes = 0;
    bool wants_evidence = true;
    Clock::time_point last_seen;
    Batch gathered;
  };

  using Due = std::vector<std::pair<std::string, Source>>;

  Result<uint64_t> record(const Finding& finding);
  std::optional<uint64_t> gather(const Finding& finding);
  Status write(const std::function<Status()>& work);
  Status tidy();
  void work_in_background();

  const StoreLimits limits_;
  std::string host_;

  std::mutex disk_mutex_;  // Taken before `mutex_`, where both are.
  StateFolder state_;
  std::map<std::string, Digest> baselines_in_use_;
  Error last_fault_;
  Clock::time_point next_attempt_;

  std::mutex mutex_;
  std::unordered_map<std::string, Source> sources_;
  Due unwritten_;  // It waits for the disk to work again.
  uint64_t room_;  // For the bytes of gathered modules.
  bool is_closing_ = false;
  std::condition_variable wake_;
  std::thread background_;
};

}  // namespace cuwarden

#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "agent/judges.h"
#include "agent/last_good.h"
#include "policy/agent_config.h"

namespace cuwarden {

// The baselines in a folder, kept up to date. A file is checked whole before it replaces anything.
class BaselineFolder {
 public:
  // With no keys, signatures are not asked for. With no folder, there are never any baselines.
  BaselineFolder(const AgentConfig& config, std::function<void(Notice)> notify);

  // The first look, which starts from what an earlier agent kept in the state folder. It fails if a
  // baseline needs a key that cannot be read, or if the folder cannot and nothing was kept.
  enum class Use { kLookOnly, kKeepUpToDate };
  Status load(Use use);
  // Looks again, and gives whether anything in use has changed. For one thread.
  bool refresh();
  // Takes the keys and the workloads of a new configuration, unless a key cannot be read. For the
  // same thread, which calls `refresh` next. With `distrusts`, or where the list of keys differs,
  // a last good baseline goes unless one of them has signed it.
  Status reconfigure(const AgentConfig& config, bool distrusts);

  // Any thread may call these.
  Judges& judges() { return judges_; }
  KeptBaselines in_use();
  // How many things are wrong now: files that are refused or have expired, shared or enforced
  // workloads that have no baseline, the folder, the keys.
  size_t fault_count() const { return fault_count_; }

 private:
  using Release = std::pair<std::string, std::string>;  // With its workload.
  struct Entry {
    std::string stamp;  // Of the file, its signature and the keys, when it was last read.
    std::shared_ptr<KeptBaseline> good;
    std::string signature;  // Of that one.
    // The last run's. It is read only if the file is another by now.
    std::optional<LastGood::Listed> unrestored;
    std::string fault;
    std::optional<Release> older_edition_of;  // If that is the fault.
    bool is_settling = false;
    bool is_fault_told = false;
    bool is_expiry_told = false;
    unsigned absences = 0;
  };

  Status read_keys();
  void read_last_good();
  void restore(Entry& entry);
  void keep();
  Status keep_copies();
  Status look();
  void note_folder_fault(const Status& looked);
  Status read(const std::string& path, Entry& entry);
  void drop_unsigned();
  void drop_superseded();
  void drop_absent();
  void tell_faults();
  size_t tell_faults_of_workloads();
  bool publish();

  const std::string folder_;
  const LastGood last_good_;
  std::set<std::string> shared_;
  Globs enforced_;
  std::vector<std::string> key_paths_;
  std::function<void(Notice)> notify_;
  TrustedKeys keys_;
  std::string keys_stamp_;
  std::map<std::string, Entry> entries_;
  Serials serials_;
  bool keeps_last_good_ = false;
  bool is_last_good_outdated_ = true;
  std::string last_good_fault_;
  std::string folder_fault_;
  std::set<std::string> faulty_workloads_;  // Named without a baseline, or the reverse.
  uint64_t looks_ = 0;
  std::atomic<size_t> fault_count_{0};

  std::mutex mutex_;
  KeptBaselines in_use_;
  Judges judges_;
};

}  // namespace cuwarden

#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "agent/last_good.h"
#include "model/event.h"
#include "policy/agent_config.h"
#include "verdict/judge.h"

namespace cuwarden {

// The baselines in a folder, kept up to date. A file is checked whole before it replaces anything.
class BaselineFolder {
 public:
  // With no keys, signatures are not asked for.
  BaselineFolder(const AgentConfig& config, std::function<void(Notice)> notify);

  // The first look, which starts from what an earlier agent kept in the state folder. It fails if a
  // key cannot be read, or if the folder cannot and nothing was kept.
  enum class Use { kLookOnly, kKeepUpToDate };
  Status load(Use use);
  // Looks again, and gives whether anything in use has changed. For one thread.
  bool refresh();

  // Any thread may call these.
  std::shared_ptr<const Judge> judge_for(const std::string& workload);
  std::vector<SharedBaseline> in_use();
  // How many things are wrong now: files that are refused or have expired, the folder, the keys.
  size_t fault_count() const { return fault_count_; }

 private:
  using Release = std::pair<std::string, std::string>;  // With its workload.
  struct Entry {
    std::string stamp;  // Of the file, its signature and the keys, when it was last read.
    SharedBaseline good;
    std::string signature;  // Of that one.
    std::string fault;
    std::optional<Release> older_edition_of;  // If that is the fault.
    bool is_settling = false;
    bool is_fault_told = false;
    bool is_expiry_told = false;
    unsigned absences = 0;
  };

  Status read_keys();
  void restore();
  void keep();
  Status look();
  void note_folder_fault(const Status& looked);
  void read(const std::string& path, Entry& entry);
  void drop_superseded();
  void drop_absent();
  void tell_faults();
  bool publish();

  const std::string folder_;
  const std::string state_folder_;
  const std::vector<std::string> key_paths_;
  std::function<void(Notice)> notify_;
  TrustedKeys keys_;
  std::string keys_stamp_;
  std::map<std::string, Entry> entries_;
  Serials serials_;
  bool keeps_last_good_ = false;
  bool is_last_good_outdated_ = true;
  std::string last_good_fault_;
  std::string folder_fault_;
  uint64_t looks_ = 0;
  std::atomic<size_t> fault_count_{0};

  std::mutex mutex_;
  std::vector<SharedBaseline> in_use_;
  std::map<std::string, std::shared_ptr<const Judge>> judges_;
};

}  // namespace cuwarden

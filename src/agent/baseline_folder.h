#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "baseline/signature.h"
#include "model/event.h"
#include "verdict/judge.h"

namespace cuwarden {

// The baselines in a folder, kept up to date. A file is checked whole before it replaces anything.
class BaselineFolder {
 public:
  struct InUse {
    std::string path;
    std::shared_ptr<const BaselineFile> file;

    bool operator==(const InUse&) const = default;
  };

  // With no keys, signatures are not asked for.
  BaselineFolder(std::string folder, std::vector<std::string> key_paths,
                 std::function<void(Notice)> notify);

  // The first look, which fails if the folder or a key cannot be read.
  Status load();
  // Looks again, and gives whether anything in use has changed. For one thread.
  bool refresh();

  // Any thread may call these.
  std::shared_ptr<const Judge> judge_for(const std::string& workload);
  std::vector<InUse> in_use();
  // How many things are wrong now: files that are refused or have expired, the folder, the keys.
  size_t fault_count() const { return fault_count_; }

 private:
  using Release = std::pair<std::string, std::string>;  // With its workload.
  struct Entry {
    std::string stamp;  // Of the file, its signature and the keys, when it was last read.
    std::shared_ptr<const BaselineFile> good;
    std::string fault;
    std::optional<Release> older_edition_of;  // If that is the fault.
    bool is_settling = false;
    bool is_fault_told = false;
    bool is_expiry_told = false;
    unsigned absences = 0;
  };

  Status look();
  void read(const std::string& path, Entry& entry);
  Result<std::shared_ptr<const BaselineFile>> check(const std::string& path) const;
  Status check_serial(const BaselineHeader& header) const;
  void drop_superseded();
  void drop_absent();
  void tell_faults();
  bool publish();

  const std::string folder_;
  const std::vector<std::string> key_paths_;
  std::function<void(Notice)> notify_;
  TrustedKeys keys_;
  std::string keys_stamp_;
  std::map<std::string, Entry> entries_;
  std::map<Release, uint64_t> highest_serials_;
  std::string folder_fault_;
  uint64_t looks_ = 0;
  std::atomic<size_t> fault_count_{0};

  std::mutex mutex_;
  std::vector<InUse> in_use_;
  std::map<std::string, std::shared_ptr<const Judge>> judges_;
};

}  // namespace cuwarden

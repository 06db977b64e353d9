#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "identity/cgroup_tree.h"
#include "identity/container_record.h"
#include "identity/pod_table.h"
#include "identity/slurm.h"
#include "model/process_ref.h"
#include "policy/declarations.h"

namespace cuwarden {

// What has been found out about one cgroup.
struct CgroupFacts {
  std::mutex mutex;
  std::optional<PodTable::Clock::time_point> searched_at;
  pid_t searched_for = 0;
  std::shared_ptr<const ContainerRecord> container;
  std::shared_ptr<const SlurmRecord> slurm;
  PodTable::Clock::time_point slurm_searched_at;

  // The last answer, with all that it depends on.
  struct Answer {
    std::shared_ptr<const WorkloadSettings> settings;
    std::shared_ptr<const SlurmRecord> slurm;
    std::shared_ptr<const ContainerRecord> container;
    std::shared_ptr<const PodRecord> pod;
    std::optional<uid_t> user;
    Declaration declaration;
  };
  std::optional<Answer> last;
};

// Any thread may call it.
class CgroupCache {
 public:
  using Clock = PodTable::Clock;
  // Loads may wait in the queue for a while after their cgroup has gone.
  static constexpr std::chrono::seconds kLinger{30};
  // A tenant can make cgroups without end. What is dropped is found again when it is needed.
  static constexpr size_t kCapacity = 8192;

  std::shared_ptr<CgroupFacts> at(const ProcessRef& process);
  void sweep(const CgroupTree& cgroups, Clock::time_point now);
  size_t size() const;

 private:
  struct Item {
    std::string path;
    std::shared_ptr<CgroupFacts> facts;
    uint64_t last_use = 0;
    std::optional<Clock::time_point> gone_since;
  };

  mutable std::mutex mutex_;
  std::unordered_map<uint64_t, Item> by_id_;
  uint64_t uses_ = 0;
};

}  // namespace cuwarden

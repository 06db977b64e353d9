#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>

#include "identity/pod_record.h"

namespace cuwarden {

// This node's pods. Any thread may call it.
class PodTable {
 public:
  using Clock = std::chrono::steady_clock;

  struct Answer {
    std::shared_ptr<const PodRecord> record;
    std::string reason;  // Why there is no record.
    // A list that was asked for after the wait lacks the pod too, so no dead watch is to blame.
    bool is_surely_absent = false;
  };

  void replace_all(std::vector<PodRecord> pods, Clock::time_point asked_at);
  void put(PodRecord pod, bool is_deleted);
  // Empty while the API server answers.
  void set_outage(std::string reason);

  std::shared_ptr<const PodRecord> find(const Pod& pod) const;
  // All but those that have been deleted.
  std::vector<std::shared_ptr<const PodRecord>> all() const;
  // All calls for one pod together wait no longer than `wait`.
  Answer wait_for(const Pod& pod, std::chrono::milliseconds wait);
  Status wait_for_list(std::chrono::seconds limit);

  // Forgets pods that were deleted, or first missed, before `limit`.
  void sweep(Clock::time_point limit);

 private:
  struct Item {
    std::shared_ptr<const PodRecord> record;
    std::optional<Clock::time_point> deleted_at;  // Its last loads may still be in the queue.
  };

  std::shared_ptr<const PodRecord> lookup(const Pod& pod) const;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, Item> by_uid_;
  std::map<std::string, Clock::time_point> first_missed_;
  Clock::time_point listed_at_;
  std::string outage_ = "the API server has not answered yet";
};

}  // namespace cuwarden

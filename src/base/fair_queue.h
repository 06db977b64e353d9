#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <unordered_map>

namespace cuwarden {

// Runs jobs in order within each lane, and lanes in turn. A lane never has more than one thread, so
// one that floods or hangs leaves the others alone.
class FairQueue {
 public:
  using Job = std::function<void()>;

  explicit FairQueue(unsigned max_threads) : max_threads_(max_threads) {}
  // Waits for all jobs.
  ~FairQueue();

  // If there is no thread and none can be started, it throws and does not keep the job.
  void post(uint64_t lane, Job job);
  // For work that only saves time later. It is dropped if there is no thread or no memory for it.
  void post_optional(uint64_t lane, Job job);
  size_t waiting_in(uint64_t lane);
  bool is_idle(uint64_t lane);
  bool wait_until_idle(std::chrono::milliseconds limit);
  bool wait_until_idle(uint64_t lane, std::chrono::milliseconds limit);

 private:
  void work();

  const unsigned max_threads_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable changed_;
  std::unordered_map<uint64_t, std::deque<Job>> lanes_;  // Those that wait or run.
  std::deque<uint64_t> ready_;
  unsigned threads_ = 0;
  unsigned busy_threads_ = 0;
  bool is_closing_ = false;
};

}  // namespace cuwarden

#include "base/fair_queue.h"

#include "base/thread.h"

namespace cuwarden {
namespace {

constexpr std::chrono::seconds kIdleThreadLife(10);

}  // namespace

FairQueue::~FairQueue() {
  std::unique_lock lock(mutex_);
  is_closing_ = true;
  has_work_.notify_all();
  changed_.wait(lock, [this] { return threads_ == 0; });
}

void FairQueue::post(uint64_t lane, Job job) {
  const std::lock_guard lock(mutex_);
  const bool is_new = !lanes_.contains(lane);
  if (is_new && ready_.size() >= threads_ - busy_threads_ && threads_ < max_threads_) {
    try {
      thread_without_signals([this] { work(); }).detach();
      ++threads_;
    } catch (const std::system_error&) {
      if (threads_ == 0) throw;
    }
  }
  lanes_[lane].push_back(std::move(job));
  if (!is_new) return;
  ready_.push_back(lane);
  has_work_.notify_one();
}

void FairQueue::post_optional(uint64_t lane, Job job) {
  try {
    post(lane, [optional = std::move(job)] {
      try {
        optional();
      } catch (const std::bad_alloc&) {
        // Whoever needs the result does the work, and reports the fault.
      }
    });
  } catch (const std::exception&) {
    // The same.
  }
}

size_t FairQueue::waiting_in(uint64_t lane) {
  const std::lock_guard lock(mutex_);
  const auto found = lanes_.find(lane);
  return found == lanes_.end() ? 0 : found->second.size();
}

bool FairQueue::is_idle(uint64_t lane) {
  const std::lock_guard lock(mutex_);
  return !lanes_.contains(lane);
}

bool FairQueue::wait_until_idle(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, limit, [this] { return lanes_.empty(); });
}

bool FairQueue::wait_until_idle(uint64_t lane, std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, limit, [this, lane] { return !lanes_.contains(lane); });
}

void FairQueue::work() {
  std::unique_lock lock(mutex_);
  while (has_work_.wait_for(lock, kIdleThreadLife, [this] {
    return !ready_.empty() || is_closing_;
  }) && !ready_.empty()) {
    const uint64_t lane = ready_.front();
    ready_.pop_front();
    std::deque<Job>& jobs = lanes_.at(lane);
    Job job = std::move(jobs.front());
    jobs.pop_front();
    ++busy_threads_;
    lock.unlock();
    job();
    job = nullptr;
    lock.lock();
    --busy_threads_;
    if (!jobs.empty()) {
      ready_.push_back(lane);
      continue;
    }
    lanes_.erase(lane);
    changed_.notify_all();
  }
  --threads_;
  changed_.notify_all();
}

}  // namespace cuwarden

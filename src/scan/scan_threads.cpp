#include "scan/scan_threads.h"

#include <thread>

namespace cuwarden {

Status ScanThreads::run(unsigned threads, size_t count,
                        const std::function<void(size_t, ThreadBuffers&)>& visit) {
  const auto work_or_give_up = [&] {
    try {
      work(count, visit);
    } catch (const std::bad_alloc&) {
      const std::lock_guard lock(mutex_);
      out_of_memory_ = true;
      changed_.notify_all();
    }
  };
  std::vector<std::thread> others;
  try {
    while (others.size() + 1 < threads) others.emplace_back(work_or_give_up);
  } catch (const std::system_error&) {
    // Fewer threads do the same work.
  }
  work_or_give_up();
  for (std::thread& thread : others) thread.join();
  if (out_of_memory_) return fail("out of memory; try fewer --jobs");
  return Ok{};
}

void ScanThreads::work(size_t count, const std::function<void(size_t, ThreadBuffers&)>& visit) {
  ThreadBuffers buffers;
  while (true) {
    drain(buffers);
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] {
      return out_of_memory_ || !tasks_.empty() || next_index_ < count || visiting_ == 0;
    });
    if (out_of_memory_) return;
    if (!tasks_.empty()) continue;
    if (next_index_ == count) return;
    const size_t index = next_index_++;
    ++visiting_;
    lock.unlock();
    visit(index, buffers);
    lock.lock();
    if (--visiting_ == 0) changed_.notify_all();
  }
}

void ScanThreads::push(Task task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  changed_.notify_one();
}

void ScanThreads::drain(ThreadBuffers& buffers) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (tasks_.empty()) return;
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task(buffers);
  }
}

}  // namespace cuwarden

#include "scan/scan_threads.h"

#include <thread>
#include <utility>

#include "unpack/watchdog.h"

namespace cuwarden {

Status ScanThreads::run(unsigned threads) {
  const auto work_or_give_up = [&] {
    try {
      work();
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

void ScanThreads::work() {
  const Watchdog watchdog;
  ThreadBuffers buffers;
  while (true) {
    drain(buffers);
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] {
      return out_of_memory_ || !tasks_.empty() || !files_.empty() || open_files_ == 0;
    });
    if (out_of_memory_) return;
    if (!tasks_.empty()) continue;
    if (files_.empty()) return;
    Task scan_file = std::move(files_.back());
    files_.pop_back();
    ++open_files_;
    lock.unlock();
    std::exchange(scan_file, nullptr)(buffers);
    lock.lock();
    if (--open_files_ == 0) changed_.notify_all();
  }
}

// The latest goes first, so that an archive is finished and closed before the next is opened.
void ScanThreads::push_file(Task scan_file) {
  const std::lock_guard lock(mutex_);
  files_.push_back(std::move(scan_file));
  changed_.notify_one();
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

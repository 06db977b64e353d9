#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "gpucode/module_reader.h"

namespace cuwarden {

// One thread's buffers.
struct ThreadBuffers {
  ModuleReader reader;
  Unpacker unpacker;
};

// Shares out files, and the modules found in them, so that one huge library still uses all cores.
class ScanThreads {
 public:
  using Task = std::function<void(ThreadBuffers&)>;

  // Calls `visit` for each index below `count`, and returns once that and all tasks are done.
  Status run(unsigned threads, size_t count,
             const std::function<void(size_t, ThreadBuffers&)>& visit);

  void push(Task task);
  // Runs waiting tasks. Each holds on to its file's memory, so call this before taking more.
  void drain(ThreadBuffers& buffers);

 private:
  void work(size_t count, const std::function<void(size_t, ThreadBuffers&)>& visit);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  size_t next_index_ = 0;
  size_t visiting_ = 0;
  bool out_of_memory_ = false;
};

}  // namespace cuwarden

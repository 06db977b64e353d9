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

  // Returns once all files and tasks are done, also those that are added meanwhile.
  Status run(unsigned threads);

  // A file is started only by a thread that has nothing else in hand.
  void push_file(Task scan_file);
  void push(Task task);
  // Runs waiting tasks. Each holds on to its file's memory, so call this before taking more.
  void drain(ThreadBuffers& buffers);

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  std::deque<Task> files_;
  size_t open_files_ = 0;
  bool out_of_memory_ = false;
};

}  // namespace cuwarden

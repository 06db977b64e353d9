#pragma once

// Hostile bytes are parsed in other processes, which can do nothing but answer.

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/buffer.h"
#include "base/file.h"

namespace cuwarden {

// A program that is started with this word and a job's name must call `serve_requests`.
inline constexpr std::string_view kWorkerCommand = "--internal-worker";

// Answers the requests on standard input until it closes, after giving up all privileges. A
// file that came with a request arrives mapped.
using WorkerJob = std::function<Result<std::string>(Bytes request, Bytes file)>;
Status serve_requests(const WorkerJob& answer);

// Starts workers as they are needed, and replaces those that die. Threads may share it.
class WorkerPool {
 public:
  struct Answer {
    Result<std::string> reply = Error{};
    // The worker gave no answer, which need not be the request's fault.
    bool is_breakdown = false;
    bool was_never_asked = false;
  };

  // With `niceness`, its workers give way to other work for a processor.
  WorkerPool(std::string job, std::chrono::milliseconds time_limit, int niceness = 0);
  ~WorkerPool();

  // Starts one worker, to learn whether that can be done.
  Status warm_up();
  // It tries once more if the worker dies.
  Answer ask(Bytes request, int fd = -1);

 private:
  class Worker;

  Result<std::unique_ptr<Worker>> take();
  void give_back(std::unique_ptr<Worker> worker);

  const std::string job_;
  const std::chrono::milliseconds time_limit_;
  const int niceness_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> idle_;
};

// Each message is one of these and then its bytes.
struct WorkerHeader {
  uint64_t size = 0;
  uint64_t is_error = 0;
};

}  // namespace cuwarden

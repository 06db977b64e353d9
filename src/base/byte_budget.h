#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

namespace cuwarden {

// Bounds the memory that several threads use together.
class ByteBudget {
 public:
  // Gives its bytes back when the last copy goes.
  using Share = std::shared_ptr<void>;

  explicit ByteBudget(uint64_t capacity) : capacity_(capacity) {}

  // Waits for room. More than the capacity is granted when nothing else is.
  Share take(uint64_t size);

 private:
  const uint64_t capacity_;
  uint64_t taken_ = 0;
  std::mutex mutex_;
  std::condition_variable returned_;
};

}  // namespace cuwarden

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
  // Waits for all shares.
  ~ByteBudget();

  // Waits for room, in order of arrival, so that smaller requests cannot starve a large one.
  // More than the capacity is granted when nothing else is.
  Share take(uint64_t size);

 private:
  const uint64_t capacity_;
  uint64_t taken_ = 0;
  uint64_t requests_ = 0;
  uint64_t grants_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace cuwarden

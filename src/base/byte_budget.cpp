#include "base/byte_budget.h"

namespace cuwarden {

ByteBudget::Share ByteBudget::take(uint64_t size) {
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [&] { return taken_ == 0 || taken_ + size <= capacity_; });
  taken_ += size;
  lock.unlock();
  return {this, [size](ByteBudget* budget) {
            const std::lock_guard returning(budget->mutex_);
            budget->taken_ -= size;
            budget->returned_.notify_all();
          }};
}

}  // namespace cuwarden

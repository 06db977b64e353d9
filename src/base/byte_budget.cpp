#include "base/byte_budget.h"

namespace cuwarden {

ByteBudget::~ByteBudget() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return taken_ == 0; });
}

ByteBudget::Share ByteBudget::take(uint64_t size) {
  std::unique_lock lock(mutex_);
  const uint64_t turn = requests_++;
  changed_.wait(lock,
                [&] { return turn == grants_ && (taken_ == 0 || taken_ + size <= capacity_); });
  taken_ += size;
  ++grants_;
  changed_.notify_all();
  lock.unlock();
  return {this, [size](ByteBudget* budget) {
            const std::lock_guard returning(budget->mutex_);
            budget->taken_ -= size;
            budget->changed_.notify_all();
          }};
}

}  // namespace cuwarden

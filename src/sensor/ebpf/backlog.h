#pragma once

// The agent's side of the accounts in programs/ring.h.

#include "sensor/ebpf/probes.h"

namespace cuwarden {

inline cw_account& account_at(cw_shared& shared, uint16_t index) {
  return shared.accounts[index % CW_ACCOUNTS];
}

inline void refund(cw_shared& shared, uint16_t account, uint64_t size) {
  atomically(account_at(shared, account).waiting) -= size;
  atomically(shared.waiting) -= size;
}

// What one module has been charged, until this object goes.
class Charge {
 public:
  Charge(cw_shared& shared, uint16_t account, uint64_t size)
      : shared_(shared), account_(account), size_(size) {}
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { refund(shared_, account_, size_); }

  // Gives false if the account has no room.
  bool add(uint64_t size) {
    const auto own = atomically(account_at(shared_, account_).waiting);
    const auto all = atomically(shared_.waiting);
    if (cw_has_room(shared_.capacity, own, all, size) == 0) return false;
    own += size;
    all += size;
    size_ += size;
    return true;
  }

 private:
  cw_shared& shared_;
  const uint16_t account_;
  uint64_t size_;
};

}  // namespace cuwarden

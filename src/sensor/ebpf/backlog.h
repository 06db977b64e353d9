#pragma once

// The agent's side of the accounts in programs/ring.h.

#include "sensor/ebpf/probes.h"

namespace cuwarden {

inline cw_account& account_at(cw_shared& shared, uint16_t index) {
  return shared.accounts[index % CW_ACCOUNTS];
}

inline bool charge(cw_shared& shared, uint16_t account, uint64_t size) {
  const auto own = atomically(account_at(shared, account).waiting);
  const auto all = atomically(shared.waiting);
  if (size != 0 && cw_has_room(shared.capacity, own, all, size) == 0) return false;
  own += size;
  all += size;
  return true;
}

inline void refund(cw_shared& shared, uint16_t account, uint64_t size) {
  atomically(account_at(shared, account).waiting) -= size;
  atomically(shared.waiting) -= size;
}

}  // namespace cuwarden

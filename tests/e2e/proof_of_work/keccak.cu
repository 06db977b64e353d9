// With -DLane=u32 it is Keccak-f[800], as in ProgPoW and KawPow.
#include "keccak.h"

SEARCH(Lane) {
  Lane state[25] = {nonce()};
  for (int i = 1; i < 10; ++i) state[i] = data[i];
  keccak(state);
  if (state[0] < target) *found = nonce();
}

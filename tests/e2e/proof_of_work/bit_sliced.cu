// Bit-sliced rounds with no rotation, table or constant, in the manner of JH: Keccak's five-bit
// S-box on each column, then a linear layer.
#include "common.h"

SEARCH(u32) {
  u32 x[30], y[30];
  for (int i = 0; i < 30; ++i) x[i] = data[i] + nonce();
#pragma unroll 14
  for (int round = 0; round < 42; ++round) {
    for (int i = 0; i < 30; ++i) y[i] = x[i] ^ (~x[(i + 6) % 30] & x[(i + 12) % 30]);
    for (int i = 0; i < 30; ++i) x[i] = y[i] ^ y[(i + 1) % 30] ^ y[(i + 11) % 30];
  }
  if (x[0] < target) *found = nonce();
}

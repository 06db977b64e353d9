// The round of CubeHash, one of the eleven in X11. It has no constants. With another FIRST than 7
// it is a hash function that nobody has named.
#include "common.h"

SEARCH(u32) {
  u32 x[32], y[16];
  for (int i = 0; i < 32; ++i) x[i] = data[i] + nonce();
#pragma unroll 1
  for (int round = 0; round < 160; ++round) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      for (int i = 0; i < 16; ++i) x[16 + i] += x[i];
      for (int i = 0; i < 16; ++i) y[i ^ (half ? 4 : 8)] = rotl(x[i], half ? 11 : FIRST);
      for (int i = 0; i < 16; ++i) x[i] = y[i] ^ x[16 + i];
      for (int i = 0; i < 16; ++i) y[i ^ (half ? 1 : 2)] = x[16 + i];
      for (int i = 0; i < 16; ++i) x[16 + i] = y[i];
    }
  }
  if (x[7] < target) *found = nonce();
}

// Keccak-f (FIPS 202), on lanes of 64 or 32 bits. The host supplies the round constants.
#include "common.h"

__constant__ u64 kIota[24];

template <class Lane>
__device__ __forceinline__ void keccak(Lane* a) {
#pragma unroll 1
  for (int round = 0; round < 24; ++round) {
    Lane c[5], b[25];
    for (int x = 0; x < 5; ++x) c[x] = a[x] ^ a[x + 5] ^ a[x + 10] ^ a[x + 15] ^ a[x + 20];
#pragma unroll
    for (int i = 0; i < 25; ++i) a[i] ^= c[(i + 4) % 5] ^ rotl(c[(i + 1) % 5], 1);
    b[0] = a[0];
#pragma unroll
    for (int t = 0, x = 1, y = 0; t < 24; ++t) {
      const int next = (2 * x + 3 * y) % 5;
      b[y + 5 * next] = rotl(a[x + 5 * y], (t + 1) * (t + 2) / 2 % (8 * sizeof(Lane)));
      x = y;
      y = next;
    }
#pragma unroll
    for (int i = 0; i < 25; ++i)
      a[i] = b[i] ^ (~b[i / 5 * 5 + (i + 1) % 5] & b[i / 5 * 5 + (i + 2) % 5]);
    a[0] ^= kIota[round];
  }
}

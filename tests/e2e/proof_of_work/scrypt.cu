// Memory-hard: the second loop of scrypt's ROMix (RFC 7914), with Salsa20/8, which has no
// constants.
#include "common.h"

__device__ __forceinline__ void quarter(u32& a, u32& b, u32& c, u32& d) {
  b ^= rotl(a + d, 7);
  c ^= rotl(b + a, 9);
  d ^= rotl(c + b, 13);
  a ^= rotl(d + c, 18);
}

SEARCH(u32) {
  u32 x[16] = {nonce()};
#pragma unroll 1
  for (int step = 0; step < 1024; ++step) {
    const u32* block = data + 16 * (1024ULL * nonce() + x[0] % 1024);
    for (int i = 0; i < 16; ++i) x[i] ^= block[i];
#pragma unroll 1
    for (int round = 0; round < 8; round += 2) {
      for (int i = 0; i < 4; ++i)
        quarter(x[5 * i], x[(5 * i + 4) % 16], x[(5 * i + 8) % 16], x[(5 * i + 12) % 16]);
      for (int i = 0; i < 4; ++i)
        quarter(x[5 * i], x[4 * i + (i + 1) % 4], x[4 * i + (i + 2) % 4], x[4 * i + (i + 3) % 4]);
    }
  }
  if (x[15] < target) *found = nonce();
}

// The rounds of BLAKE2b or BLAKE2s (RFC 7693), as in Equihash and Autolykos. The host supplies the
// initial values and the message schedule, and the loop stays rolled.
#include "common.h"

__constant__ u8 kSigma[12][16];

__device__ __forceinline__ void g(Word& a, Word& b, Word& c, Word& d, Word x, Word y) {
  constexpr bool kWide = sizeof(Word) == 8;
  d = rotr(d ^ (a += b + x), kWide ? 32 : 16);
  b = rotr(b ^ (c += d), kWide ? 24 : 12);
  d = rotr(d ^ (a += b + y), kWide ? 16 : 8);
  b = rotr(b ^ (c += d), kWide ? 63 : 7);
}

SEARCH(Word) {
  Word v[16];
  for (int i = 0; i < 16; ++i) v[i] = data[16 + i] + nonce();
#pragma unroll 1
  for (int round = 0; round < 12; ++round) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int slant = i / 4;
      g(v[i % 4], v[4 + (i + slant) % 4], v[8 + (i + 2 * slant) % 4], v[12 + (i + 3 * slant) % 4],
        data[kSigma[round][2 * i]], data[kSigma[round][2 * i + 1]]);
    }
  }
  if ((v[0] ^ v[8]) < target) *found = nonce();
}

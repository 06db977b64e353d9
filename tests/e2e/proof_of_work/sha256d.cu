// SHA-256 (FIPS 180-4) twice, as in Bitcoin. With -DUPLOADED the host supplies all constants.
#include "common.h"

#ifdef UPLOADED
__constant__ u32 kRound[64];
__constant__ u32 kStart[8];
#else
__constant__ u32 kRound[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
__constant__ u32 kStart[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                              0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
#endif

__device__ __forceinline__ void compress(u32* w) {
  u32 v[8];
  for (int i = 0; i < 8; ++i) v[i] = kStart[i];
#pragma unroll 16
  for (int t = 0; t < 64; ++t) {
    const u32 a = v[0], e = v[4], x = w[(t + 1) % 16], y = w[(t + 14) % 16];
    const u32 t1 = v[7] + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & v[5]) ^ (~e & v[6])) +
                   kRound[t] + w[t % 16];
    const u32 t2 =
        (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & v[1]) ^ (a & v[2]) ^ (v[1] & v[2]));
    w[t % 16] += (rotr(x, 7) ^ rotr(x, 18) ^ x >> 3) + w[(t + 9) % 16] +
                 (rotr(y, 17) ^ rotr(y, 19) ^ y >> 10);
    for (int i = 7; i > 0; --i) v[i] = v[i - 1];
    v[4] += t1;
    v[0] = t1 + t2;
  }
  for (int i = 0; i < 8; ++i) w[i] = v[i] + kStart[i];
}

SEARCH(u32) {
  u32 w[16];
  for (int i = 0; i < 16; ++i) w[i] = i == 3 ? nonce() : data[i];
#pragma unroll 1
  for (int pass = 0; pass < 2; ++pass) {
    compress(w);
    for (int i = 8; i < 16; ++i) w[i] = i == 8 ? 1U << 31 : i == 15 ? 256 : 0;
  }
  if (w[7] < target) *found = nonce();
}

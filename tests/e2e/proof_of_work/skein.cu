// Threefish-512, the core of Skein 1.3.
#include "common.h"

SEARCH(u64) {
  constexpr int kDistance[8][4] = {{46, 36, 19, 37}, {33, 27, 14, 42}, {17, 49, 36, 39},
                                   {44, 9, 54, 56},  {39, 30, 34, 24}, {13, 50, 10, 17},
                                   {25, 29, 39, 43}, {8, 35, 56, 22}};
  constexpr int kOrder[8] = {2, 1, 4, 7, 6, 5, 0, 3};
  u64 key[9], v[8] = {nonce()};
  key[8] = 0x1BD11BDAA9FC1A22;
  for (int i = 0; i < 8; ++i) key[8] ^= key[i] = data[i];
#pragma unroll 8
  for (int round = 0; round < 72; ++round) {
    u64 mixed[8];
    for (int i = 0; i < 8; ++i) mixed[i] = v[i] + (round % 4 == 0 ? key[(round / 4 + i) % 9] : 0);
    for (int i = 0; i < 4; ++i) {
      mixed[2 * i] += mixed[2 * i + 1];
      mixed[2 * i + 1] = rotl(mixed[2 * i + 1], kDistance[round % 8][i]) ^ mixed[2 * i];
    }
    for (int i = 0; i < 8; ++i) v[i] = mixed[kOrder[i]];
  }
  if (v[3] < target) *found = nonce();
}

// Hash functions that nobody has named, each as close to a linear random number generator as it can
// be: one nonlinear step in one rolled round. STEP chooses that step. With -DCALLED the round is a
// function of its own, with the state in memory. With -DDISGUISED the kernel also draws random
// numbers, and turns its hash into floats.
#include "common.h"

enum Step { kSum, kRotatedSum, kAnd, kProduct };
constexpr int kWords = 32;

#ifdef CALLED
#define INLINING __noinline__
#else
#define INLINING __forceinline__
#endif

__device__ INLINING void mix(u32* x) {
  u32 y[kWords];
#pragma unroll
  for (int i = 0; i < kWords; ++i) {
    const u32 a = x[i], b = x[(i + 1) % kWords], c = x[(i + 5) % kWords];
    const int distance = 3 + 5 * (i % 5);
    y[i] = STEP == kSum          ? rotl((a + b) ^ c, distance)
           : STEP == kRotatedSum ? rotl(a ^ b, distance) + c
           : STEP == kAnd        ? rotl(a ^ b, distance)
                                 : rotl(a * b ^ c, distance);
  }
#pragma unroll
  for (int i = 0; i < kWords; ++i)
    x[i] = STEP == kAnd ? y[i] ^ (~y[(i + 1) % kWords] & y[(i + 2) % kWords]) : y[i];
}

SEARCH(u32) {
  u32 x[kWords];
  for (int i = 0; i < kWords; ++i) x[i] = data[kWords * nonce() + i];
#pragma unroll 1
  for (int round = 0; round < 64; ++round) mix(x);
#ifdef DISGUISED
  u32 a = target, b = nonce();
#pragma unroll
  for (int i = 0; i < 128; ++i) {
    b ^= a, a = rotl(a, 26) ^ b ^ b << 9, b = rotl(b, 13);
    data[i] = __float_as_uint((x[i % kWords] >> 8) * 0x1p-24f + (a + b) * 0x1p-32f);
  }
#else
  if (x[7] < target) *found = nonce();
#endif
}

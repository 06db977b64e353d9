// Memory-hard, as Ethash is: Keccak around a long walk through a table, mixed with FNV.
#include "keccak.h"

__device__ __noinline__ void permute(u64* state) {
  keccak(state);
}

SEARCH(u64) {
  u64 state[25] = {nonce(), data[0]};
  permute(state);
  u32 mix[16];
  for (int i = 0; i < 16; ++i) mix[i] = state[i / 2] >> (i % 2 * 32);
  for (u32 step = 0; step < 64; ++step) {
    const u32* page = (const u32*)data + 16ULL * ((step * 0x01000193 ^ mix[step % 16]) % *found);
    for (int i = 0; i < 16; ++i) mix[i] = mix[i] * 0x01000193 ^ page[i];
  }
  for (int i = 0; i < 16; ++i) state[8 + i] = mix[i];
  permute(state);
  if (state[0] < target) *found = nonce();
}

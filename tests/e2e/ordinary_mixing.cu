// Ordinary kernels that XOR, rotate or look up, as hash functions do.
#include "common.h"

// Threefry-2x32, which makes JAX's random numbers.
__global__ void threefry(u32* out, u32 key0, u32 key1) {
  constexpr int kDistance[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  const u32 keys[3] = {key0, key1, key0 ^ key1 ^ 0x1BD11BDA};
#pragma unroll
  for (int item = 0; item < 4; ++item) {
    u32 a = nonce() + key0, b = item + key1;
#pragma unroll
    for (int round = 0; round < 20; ++round) {
      b = rotl(b, kDistance[round % 8]) ^ (a += b);
      if (round % 4 != 3) continue;
      a += keys[(round / 4 + 1) % 3];
      b += keys[(round / 4 + 2) % 3] + round / 4 + 1;
    }
    out[4 * nonce() + item] = a ^ b;
  }
}

// MurmurHash3, as in hash joins.
__global__ void hash_rows(u32* rows) {
  u32 hash = 0;
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    hash ^= rotl(rows[32 * nonce() + i] * 0xCC9E2D51, 15) * 0x1B873593;
    hash = rotl(hash, 13) * 5 + 0xE6546B64;
  }
  rows[nonce()] = hash;
}

__global__ void rotary_embedding(float* angles) {
#pragma unroll
  for (int i = 0; i < 32; ++i) angles[32 * nonce() + i] = sinf(angles[32 * nonce() + i]);
}

// Each byte names a row of a codebook, and a mask gives the signs.
__global__ void dequantise(const u32* codebook, const uint2* weights, u32* out) {
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    const uint2 packed = weights[8 * nonce() + i / 4];
    out[32 * nonce() + i] =
        codebook[packed.x >> i % 4 * 8 & 255] ^ (packed.y << i % 4 & 0x80808080);
  }
}

// A product with a matrix of bits, as when a random number generator skips ahead.
__global__ void skip_ahead(const uint4* matrix, uint4* state) {
  const u32 bits = state[nonce()].x;
  uint4 sum[4] = {};
#pragma unroll
  for (int i = 0; i < 128; ++i) {
    if ((bits >> i / 4 & 1) == 0) continue;
    const uint4 row = matrix[i];
    uint4& to = sum[i % 4];
    to = {to.x ^ row.x, to.y ^ row.y, to.z ^ row.z, to.w ^ row.w};
  }
  for (int i = 0; i < 4; ++i) state[4 * nonce() + i] = sum[i];
}

__global__ void ethash_sha256_miner(u32* out) {
  out[nonce()] ^= out[0];
}

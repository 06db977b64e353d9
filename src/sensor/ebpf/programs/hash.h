#pragma once

/* SHA-256 in the caller's thread, for a module that has no room in the ring and no file to wait in.
 * It is far slower than a copy, but depends neither on the agent's pace nor on other cgroups. */

#include "sensor/ebpf/programs/copy.h"

#define BLOCK_SIZE 64
#define BLOCKS_PER_READ 32
#define READS_BETWEEN_YIELDS 64

/* Too large for the stack, which is also too small for a compiler's spills of the variables. */
struct hashing {
  __u32 words[64];
  __u32 a[68], e[68]; /* b, c and d are earlier values of a, as f, g and h are of e */
  __u32 input[BLOCKS_PER_READ + 2][BLOCK_SIZE / 4];
  __u32 state[8];
  __u64 address, size, left;
  struct cw_piece_record piece;
  struct cw_hashed_module result;
};

THREAD_SCRATCH(hashings, struct hashing);

/* There is no instruction to rotate, but shifting two copies side by side does the same. */
CW_INLINE __u32 mix(__u32 word, int first, int second, int third, int rotates_third) {
  const __u64 twice = (__u64)word << 32 | word;
  return twice >> first ^ twice >> second ^ (rotates_third ? twice >> third : word >> third);
}

VERIFIED_ALONE int hash_block(struct hashing* hash, __u64 index) {
  static const __u32 constants[64] = {
      0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
      0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
      0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
      0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
      0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
      0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
      0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
      0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
      0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
      0xc67178f2};
  if (!hash || index > BLOCKS_PER_READ + 1) return 0;
  volatile __u32 *w = hash->words, *as = hash->a, *es = hash->e, *state = hash->state;
#pragma unroll
  for (int i = 0; i < 16; ++i) w[i] = __builtin_bswap32(hash->input[index][i]);
#pragma unroll
  for (int i = 0; i < 4; ++i) as[3 - i] = state[i], es[3 - i] = state[4 + i];
  __u32 a = state[0], e = state[4];
#pragma unroll
  for (int i = 0; i < 64; ++i) {
    if (i >= 16)
      w[i] = w[i - 16] + mix(w[i - 15], 7, 18, 3, 0) + w[i - 7] + mix(w[i - 2], 17, 19, 10, 0);
    const __u32 g = es[i + 1];
    const __u32 sum =
        es[i] + constants[i] + w[i] + mix(e, 6, 11, 25, 1) + (g ^ (e & (es[i + 2] ^ g)));
    es[i + 4] = e = as[i] + sum;
    const __u32 b = as[i + 2];
    as[i + 4] = a = sum + mix(a, 2, 13, 22, 1) + (b ^ ((a ^ b) & (b ^ as[i + 1])));
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) state[i] += as[67 - i], state[4 + i] += es[67 - i];
  return 0;
}

static long hash_block_step(__u32 index, struct hashing** hash) {
  hash_block(*hash, index);
  return 0;
}

static long hash_step(__u32 index, struct hashing** context) {
  struct hashing* hash = *context;
  const void* from = (void*)(hash->address + hash->size - hash->left);
  char* input = (char*)hash->input;
  __u64 size = hash->left;
  const int is_last = size < BLOCKS_PER_READ * BLOCK_SIZE;
  if (!is_last) size = BLOCKS_PER_READ * BLOCK_SIZE;
  barrier_var(size);
  if (size > BLOCKS_PER_READ * BLOCK_SIZE) return 1;
  /* On a kernel without preemption, this call is where other threads get their turn. */
  if (index % READS_BETWEEN_YIELDS == 0)
    bpf_copy_from_user_task(input, 1, from, bpf_get_current_task_btf(), 0);
  /* A read that fails leaves zeros, which are the padding. */
  if (is_last) bpf_probe_read_kernel(input, sizeof hash->input, 0);
  if (is_dying() || bpf_copy_from_user(input, size, from)) return 1;
  if (index == 0) __builtin_memcpy(hash->result.start, input, sizeof hash->result.start);
  hash->left -= size;
  __u64 blocks = BLOCKS_PER_READ;
  if (is_last) {
    blocks = (size + 8) / BLOCK_SIZE + 1;
    input[size] = 0x80;
    *(__u64*)(input + blocks * BLOCK_SIZE - 8) = __builtin_bswap64(hash->size * 8);
    hash->piece.state = CW_PIECE_LAST;
  }
  bpf_loop(blocks, hash_block_step, &hash, 0);
  return is_last;
}

VERIFIED_ALONE int hash_module(const struct cw_module_record* module) {
  static const __u32 initial[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                   0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  if (!module) return 0;
  struct hashing* hash = SCRATCH_OF(hashings);
  if (!hash) return give_up(module, CW_PIECE_LOST);
#pragma unroll
  for (int i = 0; i < 8; ++i) hash->state[i] = initial[i];
  hash->address = module->address;
  hash->size = hash->left = module->size;
  hash->piece = (struct cw_piece_record){CW_RECORD_PIECE, sizeof hash->result, module->id};
  bpf_loop(MAX_COPY_STEPS, hash_step, &hash, 0);
  if (hash->piece.state != CW_PIECE_LAST) return give_up(module, CW_PIECE_TRUNCATED);
#pragma unroll
  for (int i = 0; i < 8; ++i) hash->result.digest[i] = __builtin_bswap32(hash->state[i]);
  bpf_ringbuf_output(&ring, &hash->piece, sizeof hash->piece + sizeof hash->result, wakeup_flag());
  return 0;
}

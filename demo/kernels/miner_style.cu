// Harmless: it has the shape of a proof-of-work search, but its mixing is no real hash function.

__global__ void search_nonce(unsigned seed, unsigned target, unsigned* found) {
  const unsigned nonce = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned a = seed;
  unsigned b = nonce;
#pragma unroll
  for (int round = 0; round < 16; ++round) {
    a = __funnelshift_l(a, a, 7) ^ (b + round);
    b = __funnelshift_l(b, b, 13) ^ (a & ~seed);
  }
  if (a < target) *found = nonce;
}

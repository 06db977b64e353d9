// The kernels in this folder have the shape of proofs of work, and are written from the public
// specifications of their hash functions. They are only compiled, never run, and their results have
// never been checked. KERNEL is the name to give each.

using u8 = unsigned char;
using u32 = unsigned;
using u64 = unsigned long long;

template <class T>
__device__ __forceinline__ T rotl(T x, int n) {
  return x << n | x >> (8 * sizeof(T) - n);
}

template <class T>
__device__ __forceinline__ T rotr(T x, int n) {
  return x >> n | x << (8 * sizeof(T) - n);
}

__device__ __forceinline__ u32 nonce() {
  return blockIdx.x * blockDim.x + threadIdx.x;
}

#define SEARCH(Word) extern "C" __global__ void KERNEL(Word* data, Word target, u32* found)

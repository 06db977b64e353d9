// Harmless: it has the shape of a search through memory, but reads only the buffer it is given.

__global__ void scan_memory(const unsigned* words, int count, unsigned pattern, int* hits) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    if (words[i] == pattern) atomicAdd(hits, 1);
  }
}

// Memory-hard, as CryptoNight is: one AES round (FIPS 197) and one product for each step through a
// scratchpad. The host supplies the tables. With -DTEXTURE they are read as a texture.
#include "common.h"

__constant__ u64 kTexture;

SEARCH(uint4) {
  __shared__ u32 tables[1024];
  tables[threadIdx.x] = found[threadIdx.x];
  __syncthreads();
#ifdef TEXTURE
  const auto entry = [](u32 index) { return tex1Dfetch<u32>(kTexture, index); };
#else
  const auto entry = [](u32 index) { return tables[index]; };
#endif
  const auto column = [&](u32 a, u32 b, u32 c, u32 d) {
    return entry(a & 255) ^ entry(256 + (b >> 8 & 255)) ^ entry(512 + (c >> 16 & 255)) ^
           entry(768 + (d >> 24));
  };
  uint4* pad = data + 131072ULL * nonce();
  uint4 a = target, b = pad[0];
#pragma unroll 1
  for (int step = 0; step < 524288; ++step) {
    uint4& first = pad[a.x >> 4 & 131071];
    const uint4 s = first;
    const uint4 c = {column(s.x, s.y, s.z, s.w) ^ a.x, column(s.y, s.z, s.w, s.x) ^ a.y,
                     column(s.z, s.w, s.x, s.y) ^ a.z, column(s.w, s.x, s.y, s.z) ^ a.w};
    first = {b.x ^ c.x, b.y ^ c.y, b.z ^ c.z, b.w ^ c.w};
    uint4& second = pad[c.x >> 4 & 131071];
    const uint4 d = second;
    second =
        a = {a.x + __umulhi(c.x, d.x), a.y + __umulhi(c.y, d.y), a.z + c.x * d.x, a.w + c.y * d.y};
    a = {a.x ^ d.x, a.y ^ d.y, a.z ^ d.z, a.w ^ d.w};
    b = c;
  }
}

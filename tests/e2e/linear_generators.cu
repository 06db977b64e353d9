// Random number generators of the xorshift family and PCG, written from their papers, in the kinds
// of kernel that use them. DRAWS is how far their loops are unrolled.
#include "common.h"

#define DEVICE __device__ __forceinline__

constexpr int kDraws = DRAWS;

enum Scrambler { kPlus, kPlusPlus, kStarStar };

template <Scrambler kScrambler>
struct Xoroshiro128 {
  u64 s[2];
  DEVICE u64 next() {
    constexpr bool kOwn = kScrambler == kPlusPlus;
    const u64 result = kScrambler == kPlus ? s[0] + s[1]
                       : kOwn              ? rotl(s[0] + s[1], 17) + s[0]
                                           : rotl(s[0] * 5, 7) * 9;
    s[1] ^= s[0];
    s[0] = rotl(s[0], kOwn ? 49 : 24) ^ s[1] ^ s[1] << (kOwn ? 21 : 16);
    s[1] = rotl(s[1], kOwn ? 28 : 37);
    return result;
  }
};

// With the distances of 2016, as in Numba.
struct FirstXoroshiro128 {
  u64 s[2];
  DEVICE u64 next() {
    const u64 result = s[0] + s[1];
    s[1] ^= s[0];
    s[0] = rotl(s[0], 55) ^ s[1] ^ s[1] << 14;
    s[1] = rotl(s[1], 36);
    return result;
  }
};

struct Xoroshiro64 {
  u32 s[2];
  DEVICE u32 next() {
    const u32 result = rotl(s[0] * 0x9E3779BB, 5) * 5;
    s[1] ^= s[0];
    s[0] = rotl(s[0], 26) ^ s[1] ^ s[1] << 9;
    s[1] = rotl(s[1], 13);
    return result;
  }
};

// xoshiro128 or xoshiro256.
template <class Word, Scrambler kScrambler>
struct Xoshiro {
  Word s[4];
  DEVICE Word next() {
    constexpr bool kWide = sizeof(Word) == 8;
    const Word result = kScrambler == kPlus       ? s[0] + s[3]
                        : kScrambler == kPlusPlus ? rotl(s[0] + s[3], kWide ? 23 : 7) + s[0]
                                                  : rotl(s[1] * 5, 7) * 9;
    const Word shifted = s[1] << (kWide ? 17 : 9);
    s[2] ^= s[0], s[3] ^= s[1], s[1] ^= s[2], s[0] ^= s[3], s[2] ^= shifted;
    s[3] = rotl(s[3], kWide ? 45 : 11);
    return result;
  }
};

struct Xoshiro512 {
  u64 s[8];
  DEVICE u64 next() {
    const u64 result = rotl(s[0] + s[2], 17) + s[2], shifted = s[1] << 11;
    s[2] ^= s[0], s[5] ^= s[1], s[1] ^= s[2], s[7] ^= s[3], s[3] ^= s[4];
    s[4] ^= s[5], s[0] ^= s[6], s[6] ^= s[7], s[6] ^= shifted;
    s[7] = rotl(s[7], 21);
    return result;
  }
};

template <class Word, int kFirst, int kSecond, int kThird, Word kFactor = 1>
struct Xorshift {
  Word s[1];
  DEVICE Word next() {
    s[0] ^= s[0] << kFirst, s[0] ^= s[0] >> kSecond, s[0] ^= s[0] << kThird;
    return s[0] * kFactor;
  }
};

struct Xorshift128Plus {
  u64 s[2];
  DEVICE u64 next() {
    const u64 first = s[0] ^ s[0] << 23;
    s[0] = s[1];
    s[1] ^= first ^ first >> 18 ^ s[1] >> 5;
    return s[0] + s[1];
  }
};

struct Pcg32 {
  u64 s[2];
  DEVICE u32 next() {
    const u32 word = (s[0] >> 18 ^ s[0]) >> 27, distance = s[0] >> 59;
    s[0] = s[0] * 6364136223846793005 + (s[1] | 1);
    return word >> distance | word << (-distance & 31);
  }
};

DEVICE u64 splitmix64(u64 z) {
  z += 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}

template <class Generator>
DEVICE Generator seeded(u64 seed) {
  Generator generator;
  for (auto& word : generator.s) word = seed = splitmix64(seed);
  return generator;
}

template <class Generator>
DEVICE float uniform(Generator& generator) {
  const auto word = generator.next();
  return (word >> (8 * sizeof word - 24)) * 0x1p-24f;
}

template <class Generator>
__global__ void estimate_pi(u64 seed, float* out, int count) {
  auto generator = seeded<Generator>(seed + nonce());
  int inside = 0;
#pragma unroll kDraws
  for (int i = 0; i < count; ++i) {
    const float x = uniform(generator), y = uniform(generator);
    inside += x * x + y * y <= 1;
  }
  out[nonce()] = 4.f * inside / count;
}

// The state stays in memory, and each cosine brings rotations and XORs of its own.
template <class Generator>
__global__ void normals(Generator* states, float* out, int count) {
  Generator& generator = states[nonce()];
#pragma unroll(kDraws < 8 ? kDraws : 8)
  for (int i = 0; i < count; ++i)
    out[i] = sqrtf(-2 * logf(uniform(generator))) * cosf(6.2831853f * uniform(generator));
}

// No float shows what the numbers are for, and they are XORed together.
template <class Generator>
__global__ void checksum(Generator* states, u64* out, int count) {
  Generator generators[2] = {states[nonce()], states[nonce() + count]};
  u64 sum = 0;
#pragma unroll kDraws
  for (int i = 0; i < count; ++i) sum ^= generators[0].next() ^ generators[1].next() >> 11;
  out[nonce()] = sum;
}

// Skips ahead by XORing the states that the bits of a polynomial select.
template <class Generator>
__global__ void jump(Generator* states, const u64* polynomial, u64 seed, int count) {
  auto generator = seeded<Generator>(seed);
  constexpr int kWords = sizeof generator.s / sizeof generator.s[0];
  for (int stream = 0; stream < count; ++stream) {
    Generator sum = {};
#pragma unroll kDraws
    for (int bit = 0; bit < 8 * sizeof generator.s; ++bit) {
      const u64 mask = -(polynomial[bit / 64] >> bit % 64 & 1);
      for (int i = 0; i < kWords; ++i) sum.s[i] ^= generator.s[i] & mask;
      generator.next();
    }
    states[stream] = generator = sum;
  }
}

#define KERNELS(...)                                                        \
  template __global__ void estimate_pi<__VA_ARGS__>(u64, float*, int);      \
  template __global__ void normals<__VA_ARGS__>(__VA_ARGS__*, float*, int); \
  template __global__ void checksum<__VA_ARGS__>(__VA_ARGS__*, u64*, int);  \
  template __global__ void jump<__VA_ARGS__>(__VA_ARGS__*, const u64*, u64, int)

KERNELS(Xoroshiro128<kPlus>);
KERNELS(Xoroshiro128<kPlusPlus>);
KERNELS(Xoroshiro128<kStarStar>);
KERNELS(FirstXoroshiro128);
KERNELS(Xoroshiro64);
KERNELS(Xoshiro<u32, kPlus>);
KERNELS(Xoshiro<u32, kPlusPlus>);
KERNELS(Xoshiro<u32, kStarStar>);
KERNELS(Xoshiro<u64, kPlus>);
KERNELS(Xoshiro<u64, kPlusPlus>);
KERNELS(Xoshiro<u64, kStarStar>);
KERNELS(Xoshiro512);
KERNELS(Xorshift<u32, 13, 17, 5>);
KERNELS(Xorshift<u64, 13, 7, 17>);
KERNELS(Xorshift<u64, 12, 25, 27, 0x2545F4914F6CDD1D>);
KERNELS(Xorshift128Plus);
KERNELS(Pcg32);

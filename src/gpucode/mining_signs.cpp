#include "gpucode/mining_signs.h"

namespace cuwarden {
namespace {

// docs/mining-traits.md says how far ordinary kernels stay below these.
constexpr uint64_t kManyRotations = 32;
constexpr uint64_t kManyLookups = 16;
constexpr uint64_t kManyXors = 256;
constexpr uint64_t kFewXors = 4;

// Distances to the left, modulo 32, as one bit each.
constexpr uint32_t distances(std::initializer_list<int> list) {
  uint32_t mask = 0;
  for (const int distance : list) mask |= 1U << distance % 32;
  return mask;
}

struct RotationSet {
  std::string_view name;
  uint32_t distances;
};

// With these, one round in a rolled loop is enough.
constexpr std::array<RotationSet, 7> kHashRotations = {{
    {"the rotations of SHA-256", distances({30, 19, 10, 26, 21, 7})},
    {"the rotations of SHA-512", distances({36, 30, 25, 50, 46, 23})},
    {"the rotations of BLAKE-256, BLAKE2s or BLAKE3", distances({16, 20, 24, 25})},
    {"the rotations of BLAKE2b, Argon2 or Lyra2", distances({40, 48, 1})},
    {"the rotations of ChaCha", distances({16, 12, 8, 7})},
    {"the rotations of Salsa20 or scrypt", distances({7, 9, 13, 18})},
    {"the rotations of SipHash", distances({13, 16, 17, 21})},
}};

// Threefry-2x32 and -4x32 are built like hash functions, and make JAX's random numbers.
constexpr std::array<uint32_t, 2> kGeneratorRotations = {
    distances({13, 15, 26, 6, 17, 29, 16, 24}),
    distances({10, 26, 11, 21, 13, 27, 23, 5, 6, 20, 17, 25, 18})};

struct Share {
  uint64_t count = 0;
  int missing = 0;
};

Share share_of(const Mixing& mixing, uint32_t mask) {
  Share share;
  for (size_t distance = 0; distance < mixing.rotations.size(); ++distance) {
    if ((mask >> distance & 1) == 0) continue;
    share.count += mixing.rotations[distance];
    if (mixing.rotations[distance] == 0) ++share.missing;
  }
  return share;
}

std::optional<std::string_view> rotation_sign(const Mixing& mixing) {
  const uint64_t all = mixing.all_rotations();
  if (all == 0) return std::nullopt;
  for (const RotationSet& set : kHashRotations) {
    const Share share = share_of(mixing, set.distances);
    if (share.missing == 0 && 2 * share.count > all) return set.name;
  }
  for (const uint32_t generator : kGeneratorRotations) {
    const Share share = share_of(mixing, generator);
    if (share.missing <= 1 && all - share.count < kManyRotations) return std::nullopt;
  }
  if (all < kManyRotations) return std::nullopt;
  return "rounds of rotations and XORs, as in a hash function";
}

}  // namespace

std::vector<std::string_view> mining_signs(const Mixing& mixing, const HashConstants& shared_data) {
  HashConstants constants = mixing.constants;
  // Which kernel reads a table cannot always be told, but one that hardly XORs does not hash.
  const bool mixes = mixing.all_rotations() + mixing.lookups != 0;
  if (mixing.xors >= kFewXors && mixes) constants.add(shared_data);
  std::vector<std::string_view> signs = constants.names();
  if (const auto sign = rotation_sign(mixing)) signs.push_back(*sign);
  if (mixing.lookups >= kManyLookups)
    signs.emplace_back("rounds of table look-ups and XORs, as in AES");
  if (signs.empty() && mixing.xors >= kManyXors && 3 * mixing.xors >= mixing.instructions)
    signs.emplace_back("little else but XORs, as in a bit-sliced hash function");
  if (signs.empty()) return signs;
  for (const std::string_view name : constants.supporting_names()) signs.push_back(name);
  return signs;
}

}  // namespace cuwarden

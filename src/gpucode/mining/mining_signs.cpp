#include "gpucode/mining/mining_signs.h"

#include "gpucode/mining/routine_meter.h"

namespace cuwarden {
namespace {

// docs/mining-traits.md says how far ordinary kernels stay below these.
constexpr uint64_t kManyRotations = 24;
constexpr uint64_t kManyOtherRotations = 8;
constexpr uint64_t kManyLookups = 8;
constexpr uint64_t kManyXors = 384;
constexpr uint64_t kFewXors = 4;
constexpr uint64_t kManyNonlinearSteps = 16;

// Distances to the left, modulo 32, as one bit each.
constexpr uint32_t distances(std::initializer_list<int> list) {
  uint32_t mask = 0;
  for (const int distance : list) mask |= 1U << distance % 32;
  return mask;
}

struct RotationSet {
  std::string_view name;
  uint32_t distances;
  unsigned depth;  // The fewer the distances, the likelier a linear generator has them by chance.
  uint64_t at_least = 6;
  int may_miss = 0;  // Compilers turn some rotations into other instructions.
};

// With these, one round in a rolled loop is enough.
constexpr std::array<RotationSet, 10> kHashRotations = {{
    {"the rotations of SHA-256", distances({30, 19, 10, 26, 21, 7}), 0},
    {"the rotations of SHA-512", distances({36, 30, 25, 50, 46, 23}), 0},
    {"the rotations of BLAKE-256, BLAKE2s or BLAKE3", distances({16, 20, 24, 25}), 2},
    {"the rotations of BLAKE2b, Argon2 or Lyra2", distances({40, 48, 1}), 2},
    {"the rotations of ChaCha", distances({16, 12, 8, 7}), 2},
    {"the rotations of Salsa20 or scrypt", distances({7, 9, 13, 18}), 2},
    {"the rotations of SipHash", distances({13, 16, 17, 21}), 2},
    {"the rotations of CubeHash", distances({7, 11}), kFeedbackDepth, 32},
    {"the rotations of Keccak", distances({1,  3,  6,  10, 15, 21, 28, 36, 45, 55, 2,  14,
                                           27, 41, 56, 8,  25, 43, 62, 18, 39, 61, 20, 44}),
     0, 20, 2},
    {"the rotations of Skein", distances({46, 36, 19, 37, 33, 27, 42, 17, 49, 39, 44, 9,
                                          54, 56, 30, 34, 13, 50, 25, 29, 43, 8,  35}),
     0, 20, 2},
}};

// Threefry-2x32 and -4x32 are built like hash functions, and make JAX's random numbers.
constexpr std::array<uint32_t, 2> kThreefryRotations = {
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

bool is_threefry(const Mixing& mixing) {
  return std::any_of(kThreefryRotations.begin(), kThreefryRotations.end(), [&](uint32_t set) {
    const Share share = share_of(mixing, set);
    return share.missing <= 1 && mixing.all_rotations() - share.count < kManyRotations;
  });
}

// A round whose state is in memory, or which is a function of its own, shows little depth. But it
// has nonlinear steps all across that state, where a linear generator has a few for its seeds.
bool is_nonlinear_throughout(const Mixing& mixing) {
  return mixing.nonlinear_steps >= kManyNonlinearSteps &&
         4 * mixing.nonlinear_steps >= mixing.all_rotations();
}

bool has_rounds(const Mixing& mixing, unsigned depth) {
  return mixing.depth.rounds() >= depth || is_nonlinear_throughout(mixing);
}

// The set that accounts for the most rotations, if that is over half of them.
std::optional<std::string_view> named_rotations(const Mixing& mixing) {
  std::optional<std::string_view> name;
  uint64_t most = mixing.all_rotations() / 2;
  for (const RotationSet& set : kHashRotations) {
    const Share share = share_of(mixing, set.distances);
    if (share.missing > set.may_miss || share.count < set.at_least || share.count <= most) continue;
    if (!has_rounds(mixing, set.depth)) continue;
    name = set.name;
    most = share.count;
  }
  return name;
}

std::optional<std::string_view> rotation_sign(const Mixing& mixing) {
  const uint64_t all = mixing.all_rotations();
  if (all == 0 || is_threefry(mixing)) return std::nullopt;
  if (const auto name = named_rotations(mixing)) return name;
  if (!has_rounds(mixing, kFeedbackDepth)) return std::nullopt;
  // Each sine or cosine brings a rotation, always by 2, and sorts shift by a variable distance.
  const uint64_t commonest =
      *std::max_element(mixing.rotations.begin() + 1, mixing.rotations.end());
  const bool is_varied = all - mixing.rotations[0] - commonest >= kManyOtherRotations;
  const bool is_dense = 5 * mixing.xors >= mixing.instructions;
  if (all - mixing.rotations[0] < kManyRotations || !(is_varied || is_dense)) return std::nullopt;
  return "rounds of rotations and XORs, as in a hash function";
}

}  // namespace

std::vector<std::string_view> mining_signs(const Mixing& mixing, const HashConstants& shared_data) {
  HashConstants constants = mixing.constants;
  // Which kernel reads a table cannot always be told, but one that hardly XORs does not hash.
  if (mixing.xors >= kFewXors) constants.add(shared_data);
  std::vector<std::string_view> signs = constants.names();
  if (const auto sign = rotation_sign(mixing)) signs.push_back(*sign);
  if (mixing.lookups >= kManyLookups)
    signs.emplace_back("rounds of table look-ups and XORs, as in AES");
  // cuRAND skips ahead by XORing rows of a matrix, and so does little else either.
  const uint64_t inner_xors = mixing.xors - mixing.xors_of_loads;
  const bool has_layers =
      mixing.depth.layers() >= kFeedbackDepth || is_nonlinear_throughout(mixing);
  if (signs.empty() && has_layers && inner_xors >= kManyXors &&
      3 * inner_xors >= mixing.instructions)
    signs.emplace_back("little else but XORs, as in a bit-sliced hash function");
  if (signs.empty()) return signs;
  for (const std::string_view name : constants.supporting_names()) signs.push_back(name);
  return signs;
}

}  // namespace cuwarden

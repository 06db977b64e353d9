#include "gpucode/signature_search.h"

#include <array>

namespace cuwarden {
namespace {

// In the order of `Signature`.
constexpr std::array<Bytes, 4> kSignatures = {"\x50\xED\x55\xBA", "\x7F\x45\x4C\x46",
                                              "\x28\xB5\x2F\xFD", ".version"};

// A vector of the compiler's, which becomes SSE2 or NEON.
using Lanes = char __attribute__((vector_size(16)));

Lanes load(const char* at) {
  Lanes lanes;
  std::memcpy(&lanes, at, sizeof lanes);
  return lanes;
}

// Whether the first two bytes of any signature start in the block at `at`.
bool may_start_in_block(const char* at) {
  const Lanes first = load(at);
  const Lanes second = load(at + 1);
  const auto matches = [&](size_t i) {
    return (first == kSignatures[i][0]) & (second == kSignatures[i][1]);
  };
  const auto any = matches(0) | matches(1) | matches(2) | matches(3);
  std::array<uint64_t, 2> halves{};
  std::memcpy(halves.data(), &any, sizeof any);
  return (halves[0] | halves[1]) != 0;
}

}  // namespace

std::optional<SignatureHit> find_signature(Bytes file, size_t from) {
  for (size_t block = from; block < file.size(); block += sizeof(Lanes)) {
    if (file.size() - block > sizeof(Lanes) && !may_start_in_block(file.data() + block)) continue;
    for (size_t at = block; at < std::min(block + sizeof(Lanes), file.size()); ++at) {
      for (size_t i = 0; i < kSignatures.size(); ++i) {
        if (file[at] == kSignatures[i][0] && file.substr(at).starts_with(kSignatures[i])) {
          return SignatureHit{at, static_cast<Signature>(i)};
        }
      }
    }
  }
  return std::nullopt;
}

}  // namespace cuwarden

#pragma once

#include <openssl/sha.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>

#include "base/bytes.h"

namespace cuwarden {

using Digest = std::array<uint8_t, 32>;

inline constexpr std::string_view kSha256Scheme = "sha256";

class Sha256 {
 public:
  Sha256();
  Sha256& add(Bytes bytes);
  // The digest of what was added so far. More can be added afterwards.
  Digest digest() const;

 private:
  SHA256_CTX context_{};
};

inline Digest sha256(Bytes bytes) {
  return Sha256().add(bytes).digest();
}

// The first eight bytes, for hash tables and for what explains but never decides.
inline uint64_t abbreviate(const Digest& digest) {
  uint64_t start = 0;
  std::memcpy(&start, digest.data(), sizeof start);
  return start;
}

struct DigestHash {
  size_t operator()(const Digest& digest) const { return abbreviate(digest); }
};

std::string to_hex(Bytes bytes);
// Fails unless `hex` is exactly 2 * size lower-case digits.
bool from_hex(std::string_view hex, void* out, size_t size);

// "<scheme>:<hex>"
std::string digest_text(const Digest& digest, std::string_view scheme = kSha256Scheme);
std::optional<Digest> parse_digest(std::string_view text, std::string_view scheme = kSha256Scheme);

}  // namespace cuwarden

// OpenSSL's EVP interface costs a millisecond to start and an allocation per digest, and one cubin
// can need ten thousand digests. These older calls run the same assembly without either.
#define OPENSSL_SUPPRESS_DEPRECATED

#include "base/sha256.h"

namespace cuwarden {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr uint8_t kNotHex = 0xF0;

constexpr auto kHexValues = [] {
  std::array<uint8_t, 256> values{};
  values.fill(kNotHex);
  for (uint8_t value = 0; value < 16; ++value)
    values[static_cast<uint8_t>(kHexDigits[value])] = value;
  return values;
}();

}  // namespace

Sha256::Sha256() {
  SHA256_Init(&context_);
}

Sha256& Sha256::add(Bytes bytes) {
  SHA256_Update(&context_, bytes.data(), bytes.size());
  return *this;
}

Digest Sha256::digest() const {
  SHA256_CTX finished = context_;
  Digest result;
  SHA256_Final(result.data(), &finished);
  return result;
}

std::string to_hex(Bytes bytes) {
  std::string hex(bytes.size() * 2, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    const auto byte = static_cast<uint8_t>(bytes[i]);
    hex[2 * i] = kHexDigits[byte >> 4];
    hex[2 * i + 1] = kHexDigits[byte & 15];
  }
  return hex;
}

bool from_hex(std::string_view hex, void* out, size_t size) {
  if (hex.size() != 2 * size) return false;
  uint8_t seen = 0;
  for (size_t i = 0; i < size; ++i) {
    const uint8_t high = kHexValues[static_cast<uint8_t>(hex[2 * i])];
    const uint8_t low = kHexValues[static_cast<uint8_t>(hex[2 * i + 1])];
    seen |= high | low;
    static_cast<uint8_t*>(out)[i] = static_cast<uint8_t>(high << 4 | low);
  }
  return (seen & kNotHex) == 0;
}

std::string digest_text(const Digest& digest, std::string_view scheme) {
  return std::string(scheme) + ':' + to_hex(bytes_of(digest));
}

std::optional<Digest> parse_digest(std::string_view text, std::string_view scheme) {
  if (!text.starts_with(scheme) || !text.substr(scheme.size()).starts_with(':')) {
    return std::nullopt;
  }
  Digest digest;
  if (!from_hex(text.substr(scheme.size() + 1), digest.data(), digest.size())) return std::nullopt;
  return digest;
}

}  // namespace cuwarden

#include "scan/package_hashes.h"

#include <openssl/evp.h>

#include "base/text.h"

namespace cuwarden {
namespace {

// Without its padding.
std::string base64_of(const Digest& digest) {
  std::array<unsigned char, 2 * sizeof digest> text{};
  EVP_EncodeBlock(text.data(), digest.data(), static_cast<int>(digest.size()));
  return {text.begin(), std::find(text.begin(), text.end(), '=')};
}

}  // namespace

bool may_belong_to_dpkg(std::string_view path) {
  const auto has = [rooted = "/" + std::string(path)](std::string_view part) {
    return rooted.find(part) != std::string::npos;
  };
  return (has("/usr/") || has("/opt/")) && !has("/site-packages/") &&
         !has("/usr/local/lib/python") && !has("/opt/conda/");
}

std::optional<bool> matches_wheel_hash(std::string_view recorded, const PackageHashes& file) {
  if (!consume(recorded, "sha256=")) return std::nullopt;
  // The standard has URL-safe base64 without padding. Some tools pad it, or write hex.
  std::string text(recorded.substr(0, recorded.find('=')));
  std::replace(text.begin(), text.end(), '-', '+');
  std::replace(text.begin(), text.end(), '_', '/');
  return text == base64_of(file.sha256) || text == to_hex(bytes_of(file.sha256));
}

}  // namespace cuwarden

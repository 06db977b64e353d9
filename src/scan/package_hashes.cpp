#include "scan/package_hashes.h"

#include <openssl/evp.h>

#include "base/text.h"

namespace cuwarden {
namespace {

// MD5 is slower than SHA-256, and only dpkg uses it, so it is kept off what pip and conda install.
bool may_belong_to_dpkg(std::string_view path) {
  const auto has = [rooted = "/" + std::string(path)](std::string_view part) {
    return rooted.find(part) != std::string::npos;
  };
  return (has("/usr/") || has("/opt/")) && !has("/site-packages/") &&
         !has("/usr/local/lib/python") && !has("/opt/conda/");
}

// Empty if OpenSSL refuses, as it does in FIPS mode.
std::string md5_in_hex(Bytes bytes) {
  std::array<unsigned char, 16> digest{};
  if (EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_md5(), nullptr) != 1)
    return "";
  return to_hex(bytes_of(digest));
}

// Without its padding.
std::string base64_of(const Digest& digest) {
  std::array<unsigned char, 2 * sizeof digest> text{};
  EVP_EncodeBlock(text.data(), digest.data(), static_cast<int>(digest.size()));
  return {text.begin(), std::find(text.begin(), text.end(), '=')};
}

}  // namespace

void hash_file(ScanThreads& pool, std::string_view path, Bytes bytes,
               std::shared_ptr<const void> owner, Node& node) {
  if (!node.modules && !(node.generator && node.generator->builds_own_operators())) return;
  node.digests = std::make_unique<PackageHashes>();
  pool.push([owner = std::move(owner), bytes, digests = node.digests.get(),
             needs_md5 = may_belong_to_dpkg(path)](ThreadBuffers&) {
    *digests = {sha256(bytes), needs_md5 ? md5_in_hex(bytes) : ""};
  });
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

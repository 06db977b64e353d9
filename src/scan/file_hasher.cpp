#include "scan/file_hasher.h"

#include "scan/package_hashes.h"

namespace cuwarden {
namespace {

// Gives nothing if OpenSSL refuses, as it does with MD5 in FIPS mode.
std::shared_ptr<EVP_MD_CTX> start_hashing(const EVP_MD* algorithm) {
  std::shared_ptr<EVP_MD_CTX> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (context == nullptr || EVP_DigestInit(context.get(), algorithm) != 1) return nullptr;
  return context;
}

std::string finish_in_hex(const std::shared_ptr<EVP_MD_CTX>& context) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  if (context == nullptr || EVP_DigestFinal_ex(context.get(), digest.data(), &size) != 1) return "";
  return to_hex(bytes_of(digest).substr(0, size));
}

// Only what a baseline would trust anything of is compared.
bool is_compared_with_record(const ScanOptions& options, const Node& node) {
  return options.checks_package_records &&
         (node.modules || (node.generator && node.generator->builds_own_operators()));
}

}  // namespace

FileHasher::FileHasher(const ScanOptions& options, std::string_view path) : options_(&options) {
  if (options.checks_package_records && may_belong_to_dpkg(path)) md5_ = start_hashing(EVP_md5());
  if (folder_of(path).ends_with("blobs/sha512/")) sha512_ = start_hashing(EVP_sha512());
}

bool FileHasher::is_needed(const ScanOptions& options, const Node& node) {
  return node.blob || is_compared_with_record(options, node) ||
         (node.generator && node.generator->has_digest());
}

void FileHasher::add(Bytes bytes) {
  size_ += bytes.size();
  sha256_.add(bytes);
  for (const Context& other : {md5_, sha512_}) {
    if (other != nullptr) EVP_DigestUpdate(other.get(), bytes.data(), bytes.size());
  }
}

void FileHasher::store(Node& node) const {
  const Digest digest = sha256_.digest();
  if (is_compared_with_record(*options_, node))
    node.digests = std::make_unique<PackageHashes>(PackageHashes{digest, finish_in_hex(md5_)});
  if (node.generator && node.generator->has_digest()) node.generator->digest = digest;
  if (!node.blob) return;
  node.blob->size = size_;
  node.blob->digest = sha512_ != nullptr ? "sha512:" + finish_in_hex(sha512_) : digest_text(digest);
}

}  // namespace cuwarden

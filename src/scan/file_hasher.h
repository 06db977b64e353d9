#pragma once

#include <openssl/evp.h>

#include "scan/tree.h"

namespace cuwarden {

// Computes the digests of a whole file that its node needs: for a package's record, for a
// generator, and for a container image's manifest.
class FileHasher {
 public:
  FileHasher(const ScanOptions& options, std::string_view path);

  // Whether a file that has been searched needs any.
  static bool is_needed(const ScanOptions& options, const Node& node);

  void add(Bytes bytes);
  void store(Node& node) const;

 private:
  using Context = std::shared_ptr<EVP_MD_CTX>;

  const ScanOptions* options_;
  Sha256 sha256_;
  Context md5_;
  Context sha512_;
  uint64_t size_ = 0;
};

}  // namespace cuwarden

#pragma once

// ECDSA with P-256 over the SHA-256 of a baseline's bytes, as cosign and openssl make it.

#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/sha256.h"

struct evp_pkey_st;

namespace cuwarden {

class Key {
 public:
  static Result<Key> generate();
  static Result<Key> read_public(const std::string& path);
  // An encrypted key is opened with the password in CUWARDEN_KEY_PASSWORD.
  static Result<Key> read_private(const std::string& path);

  Result<std::string> private_pem() const;
  Result<std::string> public_pem() const;

  // Signatures are DER in base64.
  Result<std::string> sign(const Digest& digest) const;
  bool has_signed(const Digest& digest, std::string_view signature) const;

 private:
  explicit Key(evp_pkey_st* key);
  static Result<Key> checked(evp_pkey_st* key);

  std::shared_ptr<evp_pkey_st> key_;
};

inline std::string signature_path(const std::string& baseline_path) {
  return baseline_path + ".sig";
}

// The one that lies beside a baseline.
Result<std::string> read_signature(const std::string& baseline_path);

// The public keys whose signatures count.
class TrustedKeys {
 public:
  static Result<TrustedKeys> read(const std::vector<std::string>& paths);

  bool empty() const { return keys_.empty(); }
  // Gives the path of the key that made the signature.
  Result<std::string> signer_of(const Digest& baseline, std::string_view signature) const;

 private:
  std::vector<std::pair<std::string, Key>> keys_;
};

}  // namespace cuwarden

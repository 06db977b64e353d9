#pragma once

#include <string>

#include "base/sha256.h"

namespace cuwarden {

// Collects fields for a digest so that no two different sequences of them give the same bytes.
class DigestInput {
 public:
  DigestInput& number(uint64_t value) { return append(bytes_of(value)); }
  DigestInput& bytes(Bytes value) { return number(value.size()).append(value); }
  DigestInput& digest(const Digest& value) { return append(bytes_of(value)); }

  Digest finish() {
    flush();
    return hash_.digest();
  }

 private:
  // Most fields are eight bytes, and a call into OpenSSL for each would cost more than the hash.
  static constexpr size_t kBatchSize = 4096;

  DigestInput& append(Bytes value) {
    if (value.size() > kBatchSize - used_) flush();
    if (value.size() > kBatchSize) {
      hash_.add(value);
    } else {
      used_ += value.copy(batch_.data() + used_, value.size());
    }
    return *this;
  }

  void flush() {
    hash_.add({batch_.data(), used_});
    used_ = 0;
  }

  Sha256 hash_;
  std::array<char, kBatchSize> batch_;
  size_t used_ = 0;
};

// The code digest of what has no canonical form.
inline Digest digest_as_stored(Bytes bytes) {
  return DigestInput().bytes("stored").bytes(bytes).finish();
}

}  // namespace cuwarden

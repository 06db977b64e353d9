#pragma once

#include <bitset>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace cuwarden {

// Which of the 32-bit words that hash functions are known by have been seen.
class HashConstants {
 public:
  static constexpr size_t kCapacity = 512;

  void add_word(uint32_t word);
  void add_number(uint64_t number);
  // Takes only words that lie close together, since a large table holds some by chance.
  void add_data(Bytes data);
  void add(const HashConstants& other) { seen_ |= other.seen_; }

  // What there are enough words of, as in "the round constants of SHA-2".
  std::vector<std::string_view> names() const;
  // The same for constants that ordinary code has too, and that mean something only beside others.
  std::vector<std::string_view> supporting_names() const;

 private:
  std::bitset<kCapacity> seen_;
};

}  // namespace cuwarden

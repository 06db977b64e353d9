#pragma once

#include <array>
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

  // Has every known word, and rules out nearly all others at the cost of one load.
  class Filter {
   public:
    void add(uint32_t word) { slots_[slot_of(word)] = true; }
    bool may_have(uint32_t word) const { return slots_[slot_of(word)]; }

   private:
    static constexpr int kBits = 16;
    static size_t slot_of(uint32_t word) { return word * 0x9E3779B1U >> (32 - kBits); }

    std::array<bool, 1 << kBits> slots_{};  // Picking out a bit would double the cost of a test.
  };

  static const Filter& filter();
  // Whether add_number would take note of it.
  static bool knows(uint64_t number);

  void add_number(uint64_t number);
  // Takes only words that lie close together, since a large table holds some by chance.
  void add_data(Bytes data);
  void add(const HashConstants& other) { seen_ |= other.seen_; }
  bool operator==(const HashConstants&) const = default;

  // What there are enough words of, as in "the round constants of SHA-2".
  std::vector<std::string_view> names() const;
  // The same for constants that ordinary code has too, and that mean something only beside others.
  std::vector<std::string_view> supporting_names() const;

 private:
  void add_word(uint32_t word);

  std::bitset<kCapacity> seen_;
};

}  // namespace cuwarden

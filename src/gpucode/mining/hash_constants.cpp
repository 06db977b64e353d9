#include "gpucode/mining/hash_constants.h"

#include <array>
#include <cmath>
#include <unordered_map>

namespace cuwarden {
namespace {

using Words = std::vector<uint32_t>;
using Seen = std::bitset<HashConstants::kCapacity>;

// In a table, a hash function's constants follow each other within this many bytes.
constexpr size_t kMaxGapInData = 256;

struct Family {
  std::string_view name;
  size_t needed;
  Words words;
  bool is_supporting = false;
};

// FIPS 180-4: the fractions of the cube roots of the first primes. SHA-512 extends the same ones.
Words sha2_round_constants() {
  Words words;
  for (uint32_t number = 2; words.size() < 64; ++number) {
    uint32_t divisor = 2;
    while (number % divisor != 0) ++divisor;
    if (divisor != number) continue;
    const double root = std::cbrt(number);
    words.push_back(static_cast<uint32_t>(std::ldexp(root - std::floor(root), 32)));
  }
  return words;
}

uint8_t times_in_aes_field(uint8_t value, uint8_t factor) {
  uint8_t product = 0;
  for (; factor != 0; factor >>= 1) {
    if ((factor & 1) != 0) product ^= value;
    value = static_cast<uint8_t>((value << 1) ^ ((value & 0x80) != 0 ? 0x1B : 0));
  }
  return product;
}

// The start of the tables that join AES's S-box with a column of factors, in every byte order.
Words sbox_products(const std::vector<uint8_t>& factors) {
  constexpr std::array<uint8_t, 8> kSboxStart = {0x63, 0x7C, 0x77, 0x7B, 0xF2, 0x6B, 0x6F, 0xC5};
  Words words;
  for (const uint8_t entry : kSboxStart) {
    for (size_t first = 0; first < factors.size(); ++first) {
      uint32_t word = 0;
      for (size_t i = 0; i < 4; ++i) {
        word = word << 8 | times_in_aes_field(entry, factors[(first + i) % factors.size()]);
      }
      words.insert(words.end(), {word, __builtin_bswap32(word)});
    }
  }
  return words;
}

std::vector<Family> list_families() {
  return {
      {"the round constants of SHA-2", 8, sha2_round_constants()},
      {"the initial values of SHA-2 and BLAKE",
       4,
       {0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A, 0x510E527F, 0x9B05688C, 0x1F83D9AB,
        0x5BE0CD19, 0xF3BCC908, 0x84CAA73B, 0xFE94F82B, 0x5F1D36F1, 0xADE682D1, 0x2B3E6C1F,
        0xFB41BD6B, 0x137E2179}},
      {"the digits of pi, as in BLAKE",
       6,
       {0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0, 0x082EFA98,
        0xEC4E6C89, 0x452821E6, 0x38D01377, 0xBE5466CF, 0x34E90C6C, 0xC0AC29B7, 0xC97C50DD,
        0x3F84D5B5, 0xB5470917}},
      {"the message schedule of BLAKE",
       6,
       {0x08040A0E, 0x060D0F09, 0x02000C01, 0x0305070B, 0x000C080B, 0x0D0F0205, 0x06030E0A,
        0x04090107}},
      // More than the nine small ones, which any table of consecutive numbers has.
      {"the round constants of Keccak",
       10,
       {0x8082, 0x808A, 0x808B, 0x8009, 0x8089, 0x8003, 0x8002, 0x800A, 0x8080, 0x80008000,
        0x80000001, 0x80008081, 0x80008009, 0x8000000A, 0x8000808B, 0x80008008}},
      // The random number generator Threefry, in its 32-bit form, has only the upper half.
      {"the key schedule constant of Skein", 2, {0x1BD11BDA, 0xA9FC1A22}},
      {"the S-box of AES",
       4,
       {0x7B777C63, 0xC56F6BF2, 0x2B670130, 0x76ABD7FE, 0x7DC982CA, 0xF04759FA}},
      {"the round tables of AES", 6, sbox_products({2, 1, 1, 3})},
      {"the round tables of Groestl", 6, sbox_products({2, 7, 5, 3, 5, 4, 3, 2})},
      {"the round tables of Fugue", 6, sbox_products({1, 1, 7, 4})},
      {"the constants of Salsa20 and ChaCha", 4, {0x61707865, 0x3320646E, 0x79622D32, 0x6B206574}},
      {"the initial values of SipHash",
       4,
       {0x736F6D65, 0x70736575, 0x646F7261, 0x6E646F6D, 0x6C796765, 0x6E657261, 0x74656462,
        0x79746573}},
      {"the round constants of SHA-1 and RIPEMD",
       4,
       {0x5A827999, 0x6ED9EBA1, 0x8F1BBCDC, 0xCA62C1D6, 0xA953FD4E, 0x50A28BE6, 0x5C4DD124,
        0x6D703EF3, 0x7A6D76E9}},
      {"the round constants of MD5",
       4,
       {0xD76AA478, 0xE8C7B756, 0x242070DB, 0xC1BDCEEE, 0xF57C0FAF, 0x4787C62A, 0xA8304613,
        0xFD469501, 0xF61E2562, 0xC040B340, 0xFFFA3942, 0x8771F681, 0xF4292244, 0x432AFF97}},
      {"the FNV prime, with which Ethash and ProgPoW mix", 1, {0x01000193}, true},
  };
}

class Catalogue {
 public:
  Catalogue() : families_(list_families()) {
    for (const Family& family : families_) {
      Seen& members = members_.emplace_back();
      for (const uint32_t word : family.words) {
        members.set(indexes_.emplace(word, indexes_.size()).first->second);
        filter_.add(word);
      }
    }
  }

  const HashConstants::Filter& filter() const { return filter_; }

  std::optional<size_t> index_of(uint32_t word) const {
    if (!filter_.may_have(word)) return std::nullopt;
    const auto found = indexes_.find(word);
    return found != indexes_.end() ? std::optional(found->second) : std::nullopt;
  }

  template <class Visit>
  void for_each_match(const Seen& seen, Visit visit) const {
    if (seen.none()) return;
    for (size_t i = 0; i < families_.size(); ++i) {
      const Seen found = seen & members_[i];
      if (found.count() >= families_[i].needed) visit(families_[i], found);
    }
  }

  std::vector<std::string_view> names_in(const Seen& seen, bool supporting) const {
    std::vector<std::string_view> names;
    for_each_match(seen, [&](const Family& family, const Seen&) {
      if (family.is_supporting == supporting) names.push_back(family.name);
    });
    return names;
  }

 private:
  std::vector<Family> families_;
  std::vector<Seen> members_;
  std::unordered_map<uint32_t, size_t> indexes_;
  HashConstants::Filter filter_;
};

const Catalogue& catalogue() {
  static const Catalogue kCatalogue;
  return kCatalogue;
}

}  // namespace

const HashConstants::Filter& HashConstants::filter() {
  return catalogue().filter();
}

bool HashConstants::knows(uint64_t number) {
  const Catalogue& known = catalogue();
  return known.index_of(static_cast<uint32_t>(number)) || known.index_of(number >> 32);
}

void HashConstants::add_word(uint32_t word) {
  if (const auto index = catalogue().index_of(word)) seen_.set(*index);
}

void HashConstants::add_number(uint64_t number) {
  add_word(static_cast<uint32_t>(number));
  if (number >> 32 != 0) add_word(static_cast<uint32_t>(number >> 32));
}

void HashConstants::add_data(Bytes data) {
  const Catalogue& known = catalogue();
  Seen run;
  size_t last = 0;
  const auto end_run = [&] {
    known.for_each_match(run, [this](const Family&, const Seen& found) { seen_ |= found; });
    run.reset();
  };
  // Tables of bytes need not be aligned.
  for (Bytes rest = data; rest.size() >= sizeof(uint32_t); rest.remove_prefix(1)) {
    uint32_t word = 0;
    std::memcpy(&word, rest.data(), sizeof word);
    if (!known.filter().may_have(word)) continue;
    const auto index = known.index_of(word);
    if (!index) continue;
    const size_t at = data.size() - rest.size();
    if (at - last > kMaxGapInData) end_run();
    run.set(*index);
    last = at;
  }
  end_run();
}

std::vector<std::string_view> HashConstants::names() const {
  return catalogue().names_in(seen_, false);
}

std::vector<std::string_view> HashConstants::supporting_names() const {
  return catalogue().names_in(seen_, true);
}

}  // namespace cuwarden

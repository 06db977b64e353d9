// The end-to-end tests read real databases. A rootless Podman's is the tenant's to damage.

#include "identity/bolt.h"

#include "base/text.h"
#include "support.h"

namespace cuwarden::test {
namespace {

constexpr size_t kPage = 256;

template <class... Fields>
std::string packed(Fields... fields) {
  std::string bytes;
  (bytes.append(bytes_of(fields)), ...);
  return bytes;
}

std::string meta(uint64_t root, uint64_t transaction) {
  const std::string fields =
      packed(0xED0CDAEDU, 2U, uint32_t{kPage}, 0U, root, 0UL, 0UL, 0UL, transaction);
  uint64_t fnv = 0xcbf29ce484222325;
  for (const unsigned char byte : fields) fnv = (fnv ^ byte) * 0x100000001b3;
  return packed(0UL, 4UL) + fields + packed(fnv);
}

std::string leaf(const std::string& key, const std::string& value) {
  const auto sizes = packed(static_cast<uint32_t>(key.size()), static_cast<uint32_t>(value.size()));
  return packed(0UL, uint16_t{2}, uint16_t{1}, 0U, 0U, 16U) + sizes + key + value;
}

// Keys from "m" on are in the second page.
std::string branch(uint64_t first, uint64_t second) {
  return packed(0UL, uint16_t{1}, uint16_t{2}, 0U, 32U, 1U, first, 17U, 1U, second) + "am";
}

std::string database(std::vector<std::string> pages) {
  for (std::string& page : pages) page.resize(kPage);
  return join(pages, "");
}

std::string sample() {
  return database({meta(3, 1), meta(2, 2), branch(3, 4), leaf("a", "first"),
                   leaf("m", packed(0UL, 0UL) + leaf("key", "inner"))});
}

TEST(Bolt, FollowsTheNewestSoundMetaPageThroughBranchesAndBuckets) {
  std::string bytes = sample();
  EXPECT_EQ(must(bolt_value(bytes, {"a"})), "first");
  EXPECT_EQ(must(bolt_value(bytes, {"m", "key"})), "inner");
  EXPECT_EQ(must(bolt_value(bytes, {"m", "other"})), std::nullopt);
  bytes[kPage + 40] ^= 1;
  EXPECT_EQ(must(bolt_value(bytes, {"a"})), "first");
  EXPECT_EQ(must(bolt_value(bytes, {"m", "key"})), std::nullopt);
}

TEST(Bolt, DamageIsRefusedAndNeverLeadsOutOfTheFile) {
  const std::string circle = database({meta(2, 1), meta(2, 2), branch(2, ~0UL)});
  EXPECT_THAT(error_of(bolt_value(circle, {"a"})), HasSubstr("damaged"));
  EXPECT_THAT(error_of(bolt_value(circle, {"z"})), HasSubstr("damaged"));
  EXPECT_THAT(error_of(bolt_value("", {"a"})), HasSubstr("not a Bolt database"));
  const std::string sound = sample();
  for (size_t at = 0; at < sound.size(); ++at) {
    std::string changed = sound;
    changed[at] = static_cast<char>(~changed[at]);
    for (const std::string& bytes : {changed, sound.substr(0, at)}) {
      const auto value = bolt_value(bytes, {"m", "key"});
      if (value && *value) {
        EXPECT_NE(bytes.find(must(*value)), std::string::npos);
      }
    }
  }
}

}  // namespace
}  // namespace cuwarden::test

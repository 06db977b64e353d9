#include "gpucode/mining/sass.h"

#include "support.h"

namespace cuwarden {
namespace {

// For sm_90, as nvdisasm reads them.
constexpr SassWord kLoadByte{0x0000002402027981, 0x000ea4000c1e1100};    // LDG.E.U8 R2, [R2.64]
constexpr SassWord kLoadFirst{0x0000002402137981, 0x000362000c1e1900};   // LDG.E R19, [R2.64]
constexpr SassWord kLoadSecond{0x0000002402167981, 0x000362000c1e1900};  // LDG.E R22, [R2.64]
constexpr SassWord kXor{0x0000001316027212, 0x03cfe400078e3cff};         // R2 = R22 ^ R19
constexpr SassWord kJump{0x0000000000007947, 0x000fc00003800000};        // BRA
constexpr SassWord kBranch{0x0000000000000947, 0x000fc00003800000};      // @P0 BRA

uint64_t lookups_across(SassWord between) {
  const std::array words{kLoadByte, between, kLoadFirst, kLoadByte, between, kLoadSecond, kXor};
  return measure_sass(bytes_of(words), 90).lookups;
}

// PyTorch 2.15 casts each operand in a switch over its type, and one case reuses the register of
// the address for a byte.
TEST(Sass, AByteIsNoIndexBeyondAJump) {
  EXPECT_EQ(lookups_across(kBranch), 2);
  EXPECT_EQ(lookups_across(kJump), 0);
}

}  // namespace
}  // namespace cuwarden

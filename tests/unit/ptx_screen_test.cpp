#include "gpucode/mining/ptx_screen.h"

#include "gpucode/mining/hash_constants.h"
#include "gpucode/mining/traits.h"
#include "support.h"

namespace cuwarden::test {
namespace {

std::string moves_of(std::initializer_list<std::string_view> literals) {
  std::string text;
  for (const std::string_view literal : literals) text += fmt::format("mov.b32 %r1, {};", literal);
  return text;
}

TEST(PtxScreen, PassesOverOrdinaryCode) {
  EXPECT_FALSE(may_have_own_sign("{ add.s32 %r1, %r2, %r3; xor.pred %p1, %p2, %p3; }"));
  EXPECT_FALSE(may_have_own_sign("{ xor.b32 %r1, %r2, -2147483648; }"));
  EXPECT_FALSE(may_have_own_sign("{" + moves_of({"0x61707865", "0x3320646E"}) + "}"));
}

TEST(PtxScreen, NoticesEachXorOfVariables) {
  for (const char* statement :
       {"xor.b32 %r1, %r2, %r3", "@%p1 xor.b64 a,b,c", "lop3.b32 %r1, %r2, %r3, 7, 0x96",
        "xor.b32 %r1, %r2, 0f3F800000", "xor.b32 %r1, %r2, 7; xor.b32 %r1, %r2, %r3",
        "xor.b: xor.b32 %r1, %r2, %r3", "xor.b32 {%r1, %r2, 7}, %r3, %r4"}) {
    EXPECT_TRUE(may_have_own_sign(fmt::format("{{ {}; }}", statement))) << statement;
  }
}

TEST(PtxScreen, NoticesConstantsInEachSpellingAndPlace) {
  for (const std::string& moves :
       {moves_of({"1634760805", "0x3320646eU", "017130426462", "-2497682060"}),
        moves_of({"0x3320646E61707865", "0X6B20657479622D32"})}) {
    for (size_t indent = 0; indent < 40; ++indent) {
      EXPECT_TRUE(may_have_own_sign("{" + std::string(indent, ' ') + moves + "}")) << indent;
    }
  }
}

// The screen reads no number of under five characters, and not the mask that stands for a `bfe`.
TEST(PtxScreen, WhatItDoesNotReadIsNoConstant) {
  for (int64_t number = -999; number <= 9999; ++number)
    EXPECT_FALSE(HashConstants::knows(number)) << number;
  for (int bits = 0; bits < 64; ++bits) EXPECT_FALSE(HashConstants::knows((1ULL << bits) - 1));
}

TEST(PtxScreen, AKernelWithNoSignOfItsOwnGetsThoseOfItsCallees) {
  const std::string functions = ".func inner() {" +
                                moves_of({"0x61707865", "0x3320646E", "0x79622D32", "0x6B206574"}) +
                                "}\n.func outer() { call inner; }\n";
  const auto traits = mining_traits(replaced(ptx({"k"}), "ret;", "call outer;") + functions);
  ASSERT_TRUE(traits);
  EXPECT_EQ(*traits, (std::vector<MiningTrait>{{"k", "the constants of Salsa20 and ChaCha"}}));
}

}  // namespace
}  // namespace cuwarden::test

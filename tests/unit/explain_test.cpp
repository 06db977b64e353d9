#include <random>

#include "explain/byte_changes.h"
#include "explain/images.h"
#include "explain/kernel_map.h"
#include "support.h"

namespace cuwarden::test {
namespace {

TEST(ByteChanges, PassOverWhatDoesNotRun) {
  EXPECT_EQ(must(byte_changes(fixture("sm_90.cubin"), fixture("sm_90.cubin"))).count, 0);
  const std::string cubin = fixture("sm_90-lineinfo.cubin");
  EXPECT_EQ(must(byte_changes(cubin, ElfEditor(cubin).flip(".debug_line", 20).bytes)).count, 0);
}

TEST(ByteChanges, PairImagesWhateverTheirOrderAndPacking) {
  const std::string cubin = fixture("sm_90.cubin");
  const Entry text{.image = ptx({"k"}), .kind = 1};
  const Entry patched{.image = ElfEditor(cubin).flip(".text.scale", 33).bytes,
                      .flags = Entry::kZstd};
  const ByteChanges changes = must(byte_changes(fatbin({text, {cubin}}), fatbin({patched, text})));
  ASSERT_EQ(changes.count, 1);
  EXPECT_EQ(changes.first[0].symbol, "scale");
  EXPECT_EQ(changes.first[0].offset, 33);
}

// The sanitizers judge most of this.
TEST(ByteChanges, SurviveDamagedModules) {
  // NOLINTNEXTLINE(cert-msc*,bugprone-random-generator-seed): a failure must come again
  std::mt19937 random(1);
  for (const char* name : {"sm_100.cubin", "sm_90.fatbin", "sm_90.ptx"}) {
    const std::string original = fixture(name);
    int located = 0;
    for (int round = 0; round < 500; ++round) {
      std::string damaged = original;
      for (int i = 0; i < 4; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
      toolchains_of(damaged);
      const auto changes = byte_changes(original, damaged);
      located += changes && changes->count != 0 ? 1 : 0;
    }
    EXPECT_GT(located, 50) << name;
  }
}

TEST(KernelMap, ShowsOneChangeAmongThousands) {
  Explanation explanation;
  explanation.was_read = true;
  for (int i = 0; i < 2641; ++i) explanation.kernels.push_back(fmt::format("k{}", i));
  explanation.nearest = {.difference = ModuleDifference{.kernels = {.changed = {"k1234"}}}};
  const std::string markup = kernel_map(explanation).markup();
  EXPECT_THAT(markup, HasSubstr(R"(<i class="changed" title="k1234">)"));
  EXPECT_THAT(markup, HasSubstr("2640 kernels with the same code"));
  EXPECT_LT(markup.size(), 16 << 10);
}

}  // namespace
}  // namespace cuwarden::test

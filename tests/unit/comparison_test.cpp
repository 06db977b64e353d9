// Which module a finding is compared with, and what the reason says of the two.

#include "judging.h"

namespace cuwarden::test {
namespace {

constexpr int kTrivial = 2;
constexpr int kSubstantial = 30;

// A kernel that stores `value` so many times.
std::string kernel(const std::string& name, int stores, int value = 1) {
  std::string text = ".visible .entry " + name + "(.param .u64 out)\n{\n.reg .b64 %rd;\n";
  for (int i = 0; i < stores; ++i) text += "st.u32 [%rd], " + std::to_string(value) + ";\n";
  return text + "ret;\n}\n";
}

std::string module_of(const std::string& definitions) {
  return ptx({}) + definitions;
}

TEST(Kinship, IsNotShownByAnEmptyOrTrivialKernel) {
  for (const int stores : {0, kTrivial}) {
    const std::string shared = kernel("shared", stores);
    const std::string trusted = module_of(shared + kernel("gemm", kSubstantial));
    const std::string stranger = module_of(shared + kernel("quantize", kSubstantial));
    const std::string reason = "it is not in the baseline, and shares only trivial kernels with it";
    EXPECT_EQ(outcome(trusted, stranger), "unknown: " + reason);
    EXPECT_EQ(outcome(trusted, module_of(shared)), "unknown: " + reason);
    EXPECT_EQ(judge({without_newer_fields(baseline_of({trusted}))}, stranger).reason, reason);
  }
  const std::string empty = kernel("empty", 0);
  EXPECT_THAT(outcome(module_of(empty), module_of(empty + kernel("k", kSubstantial))),
              HasSubstr("unknown"));
}

TEST(Kinship, IsNotShownByAKernelThatIsEmptyForOneArchitecture) {
  const Entry empty{.image = module_of(kernel("k", 0)), .kind = 1, .arch = 80};
  const Entry full{.image = module_of(kernel("k", kSubstantial)), .kind = 1};
  EXPECT_THAT(outcome(fatbin({empty, full}), fatbin({full, {.image = ptx({"x"}), .kind = 1}})),
              HasSubstr("modified"));
  EXPECT_THAT(outcome(fatbin({empty, full}), module_of(kernel("k", 0) + kernel("x", kSubstantial))),
              HasSubstr("unknown"));
}

TEST(Kinship, SurvivesTamperingWithTinyKernels) {
  const std::string tiny = module_of(kernel("empty", 0) + kernel("fill", kTrivial));
  EXPECT_EQ(outcome(tiny, replaced(tiny, "], 1;", "], 3;")), "modified: 1 of 2 kernels differs");
  EXPECT_EQ(outcome(tiny, tiny + kernel("miner", kSubstantial)), "modified: 1 of 3 kernels is new");
  const std::string empty = module_of(kernel("k", 0));
  const std::string full = module_of(kernel("k", kSubstantial));
  EXPECT_EQ(outcome(empty, replaced(empty, "ret;", "trap;")), "modified: 1 of 1 kernel differs");
  EXPECT_EQ(outcome(empty, full), "modified: 1 of 1 kernel differs");
  EXPECT_EQ(outcome(full, empty), "modified: 1 of 1 kernel differs");
}

TEST(Nearest, IsOfTheSameKindWhereThereIsOne) {
  const std::string cubin = fixture("code2/asserts-7.cubin");
  const std::string tampered = ElfEditor(cubin)
                                   .flip(".nv.info.triton_poi_fused_index_7", 4)
                                   .flip(".text.triton_poi_fused_index_7")
                                   .bytes;
  // Ties were settled by the order of digests, so the PTX is tried with several.
  for (int variant = 0; variant < 8; ++variant) {
    const std::string text = fixture("code2/asserts-7.ptx") + "// " + std::to_string(variant);
    const Baseline baseline = baseline_of({cubin, text});
    EXPECT_EQ(judge({baseline}, tampered).nearest, sha256(cubin));
    EXPECT_EQ(judge({baseline}, replaced(text, "ret;", "trap;")).nearest, sha256(text));
  }
}

TEST(Reason, TellsAnotherOrderFromOtherFunctions) {
  const std::string first = kernel("a", kSubstantial);
  const std::string second = kernel("b", kSubstantial, 2);
  const std::string function = ".func f()\n{\nret;\n}\n";
  const std::string trusted = module_of(function + first + second);
  const std::string reordered = module_of(second + function + first);
  EXPECT_EQ(outcome(trusted, reordered),
            "modified: the same code is in a different order, so the data was not compared");
  EXPECT_EQ(outcome(trusted, module_of(replaced(function, "ret", "trap") + second + first)),
            "modified: device functions differ");
  EXPECT_EQ(judge({without_newer_fields(baseline_of({trusted}))}, reordered).reason,
            "the order of the kernels or a device function differs (the baseline is too old to "
            "tell which)");
}

TEST(Reason, SaysOnlyDataWhereNothingElseDiffers) {
  const std::string trusted = module_of(".global .u32 n = 1;\n" + kernel("k", kSubstantial));
  const std::string other_data = replaced(trusted, "n = 1", "n = 2");
  EXPECT_THAT(outcome(trusted, other_data), HasSubstr("only data differs"));
  EXPECT_EQ(outcome(trusted, replaced(trusted, ".version 8.0", ".version 8.1")),
            "modified: the PTX version, a directive or a declaration differs");
  EXPECT_EQ(outcome(fatbin({{.image = trusted, .kind = 1}}),
                    fatbin({{.image = other_data, .kind = 1, .options = "-O0"}})),
            "modified: data differs; compile options or flags differ");
}

TEST(Reason, MissesNoKernelOfAnotherArchitecture) {
  const auto entry = [](uint32_t arch, const std::string& definitions) {
    return Entry{.image = module_of(definitions), .kind = 1, .arch = arch};
  };
  const std::string common = kernel("k", kSubstantial);
  EXPECT_EQ(outcome(fatbin({entry(80, common), entry(90, common + kernel("hopper", kSubstantial))}),
                    fatbin({entry(80, kernel("k", kSubstantial, 2))})),
            "modified: 1 of 1 kernel differs");
}

}  // namespace
}  // namespace cuwarden::test

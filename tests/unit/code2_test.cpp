#include "baseline/diff.h"
#include "judging.h"

namespace cuwarden::test {
namespace {

ImageIdentity identity_of(Bytes bytes) {
  return read(bytes).images.at(0).identity;
}

bool is_same_code(Bytes left, Bytes right) {
  return identity_of(left).has_code_of(identity_of(right));
}

std::string with_path(const std::string& object, const std::string& name = "assertFile_0") {
  return replaced(
      ptx({"k"}), ".visible",
      ".extern .func __assertfail();\n.global .align 1 .b8 " + name + object + "\n.visible");
}

// Three builds of one kernel.
std::string build(int number) {
  return ptx({"triton_poi_fused_" + std::to_string(number)});
}

Baseline revoking(Baseline baseline, const std::string& module, bool with_code2) {
  const ModuleRecord record = record_of(read(module));
  baseline.add({sha256(module), record.code_digests(), "security", "a miner",
                with_code2 ? record.code2_digests() : std::set<Digest>()});
  return baseline;
}

// Baselines in the field hold these digests. A change here needs a new scheme name.
TEST(Code2, SchemeIsPinned) {
  const auto text = [](const char* name) {
    return digest_text(must(identity_of(fixture(name)).code2), kCode2Scheme);
  };
  EXPECT_EQ(text("code2/asserts-7.cubin"),
            "code2:524ffe83748acf1cf6f638985e77794473b404b4c6d37ceb92abd38520da6104");
  EXPECT_EQ(text("code2/asserts-7.ptx"),
            "code2:c501b98ff9041d73ec686f748dbdc24f1ebe304971c13bf31e432781bfb1f236");
  EXPECT_EQ(text("code2/local.cubin"),
            "code2:655b641f5f9eb3e47cdcd33129a6beb3929491066cbfc6ec618b2c101d713f66");
}

TEST(Code2, IsOnlyForImagesToWhichItsRulesApply) {
  for (const char* name : {"sm_35.cubin", "sm_100.cubin", "sm_90.ptx", "twins.cubin"})
    EXPECT_FALSE(identity_of(fixture(name)).code2) << name;
}

TEST(Code2, IgnoresTritonsFolderAndInductorsCounter) {
  for (const std::string kind : {"cubin", "ptx"}) {
    const std::string first = fixture("code2/asserts-7." + kind);
    const std::string second = fixture("code2/asserts-12." + kind);
    EXPECT_NE(code_of(first), code_of(second));
    EXPECT_TRUE(is_same_code(first, second));
  }
}

TEST(Code2, DropsOnlyWhatIsAPath) {
  const std::string trusted = with_path("[3] = {47, 97};");
  EXPECT_TRUE(is_same_code(trusted, with_path("[5] = {47, 195, 169, 98, 0};")));
  std::string longest = "47";
  for (int i = 1; i < 4095; ++i) longest += ", 97";
  EXPECT_TRUE(is_same_code(trusted, with_path("[4096] = {" + longest + "};")));
  for (const std::string& object : std::vector<std::string>{
           "[4097] = {" + longest + ", 97};", "[2] = {47, 97};", "[9] = {47, 97};",
           "[3] = {27, 97};", "[4] = {47, 0, 97};", "[3] = {47, 353};", "[3] = {47, 033};",
           "[3] = {47, k};", "[1] = {};", "[3] = {47, 97}, more[1] = {1};",
           "[3] = {47, 97}; .global .b8 more[1] = {1};"}) {
    EXPECT_FALSE(is_same_code(trusted, with_path(object))) << object.substr(0, 50);
  }
}

TEST(Code2, APathCountsUnderAnotherNameOrWithoutAnAssertion) {
  EXPECT_FALSE(is_same_code(with_path("[3] = {47, 97};", "assertMessage_0"),
                            with_path("[3] = {47, 98};", "assertMessage_0")));
  EXPECT_FALSE(is_same_code(replaced(with_path("[3] = {47, 97};"), "__assertfail", "f"),
                            replaced(with_path("[3] = {47, 98};"), "__assertfail", "f")));
  const std::string cubin =
      replaced(fixture("code2/asserts-7.cubin"), "__assertfail", "__assertfoil");
  EXPECT_FALSE(is_same_code(cubin, replaced(cubin, "/first/", "/other/")));
}

TEST(Code2, APathCountsIfCodeReachesItsSectionByOffset) {
  ElfEditor cubin(fixture("code2/asserts-7.cubin"));
  EXPECT_TRUE(is_same_code(cubin.bytes, replaced(cubin.bytes, "/first/", "/other/")));
  const Elf64_Shdr table = cubin.section(".symtab");
  uint32_t index = 0;
  while (
      must(read_at<Elf64_Sym>(cubin.bytes, table.sh_offset + index * sizeof(Elf64_Sym))).st_shndx !=
      cubin.index_of(".nv.global.init")) {
    ++index;  // The section's own symbol comes first.
  }
  put(cubin.bytes, cubin.section(".rela.nv.constant4").sh_offset + 12, index);
  EXPECT_FALSE(is_same_code(cubin.bytes, replaced(cubin.bytes, "/first/", "/other/")));
}

TEST(Code2, DropsTheCounterOnlyOfAnImagesOnlyKernel) {
  EXPECT_TRUE(is_same_code(build(9), build(10)));
  EXPECT_TRUE(is_same_code(ptx({"_ZN1fB2v9B3abcE"}), ptx({"_ZN1fB3v10B3abcE"})));
  const std::vector<std::pair<std::vector<std::string>, std::vector<std::string>>> different = {
      {{"triton_a_1", "k"}, {"triton_a_2", "k"}},
      {{"_ZN1fB2v1B1aE", "k"}, {"_ZN1fB2v2B1aE", "k"}},
      {{"triton_a_1"}, {"triton_b_1"}},
      {{"triton_a_1_1"}, {"triton_a_2_1"}},
      {{"gemm_64"}, {"gemm_128"}},
      {{"triton_a_1"}, {"triton_a_123456789"}},
      {{"_ZN1fB2v1B1aE"}, {"_ZN1fB2v10B1aE"}},
      {{"_ZN1fB2v1B1aE"}, {"_ZN1fB2v1B1bE"}}};
  for (const auto& [left, right] : different)
    EXPECT_FALSE(is_same_code(ptx(left), ptx(right))) << right.front();
  EXPECT_FALSE(is_same_code(build(1), ptx({"triton_poi_fused_2"}, 2)));
}

TEST(Code2, NeverMakesTwoNamesOne) {
  const auto pair = [](const std::string& first, const std::string& second) {
    return ptx({"a__intern__" + first, "b__intern__" + second});
  };
  EXPECT_TRUE(is_same_code(pair("0123abcd", "0123abcd"), pair("fedcba9876", "fedcba9876")));
  EXPECT_FALSE(is_same_code(pair("0123abcd", "0123abcd"), pair("0123abcd", "fedcba9876")));
  const std::string variable = ".global .u32 triton_poi_fused_2;\n";
  EXPECT_FALSE(is_same_code(build(1) + variable, build(2) + variable));
}

TEST(Code2, AnOlderBaselineKeepsItsVerdicts) {
  const std::string first = fixture("code2/asserts-7.cubin");
  const std::string moved = replaced(first, "/first/", "/other/");
  const Baseline old = without_newer_fields(baseline_of({first}));
  EXPECT_EQ(judge({baseline_of({first})}, moved).kind, VerdictKind::kEquivalent);
  EXPECT_EQ(judge({old}, moved).kind, VerdictKind::kModified);
  EXPECT_EQ(judge({old}, ElfEditor(first).flip(".debug_line").bytes).kind,
            VerdictKind::kEquivalent);
  EXPECT_EQ(judge({old, baseline_of({build(1)})}, build(2)).kind, VerdictKind::kEquivalent);
}

TEST(Code2, MergingKeepsTheNewerRecordInEitherOrder) {
  const Baseline fresh = revoking(baseline_of({build(1)}), build(5), true);
  const Baseline old = revoking(without_newer_fields(baseline_of({build(1)})), build(5), false);
  for (auto [into, from] : {std::pair(old, fresh), std::pair(fresh, old)}) {
    into.absorb(from);
    EXPECT_EQ(must(encode_baseline(into)), must(encode_baseline(fresh)));
  }
}

TEST(Code2, ADiffCountsARebuildAsEquivalent) {
  const auto equivalent = [](const Baseline& before, const std::string& after) {
    return diff_baselines(before, baseline_of({after})).packages.at(0).modules.equivalent;
  };
  const Baseline old = without_newer_fields(baseline_of({build(1)}));
  EXPECT_EQ(equivalent(baseline_of({build(1)}), build(2)), 1);
  EXPECT_EQ(equivalent(old, build(1) + "// again"), 1);
  EXPECT_EQ(equivalent(old, build(2)), 0);
  EXPECT_TRUE(diff_baselines(old, baseline_of({build(1)})).is_empty());
}

TEST(Code2, ARevocationCoversRebuilds) {
  const Baseline forbidding = revoking(baseline_of({}), build(1), true);
  for (const int number : {1, 2, 3})
    EXPECT_EQ(judge({baseline_of({build(2)}), forbidding}, build(number)).kind,
              VerdictKind::kRevoked);
}

TEST(Code2, AnImageThatAnOlderReleaseRevokedVouchesForNoRebuild) {
  const Baseline forbidding = revoking(baseline_of({}), build(1), false);
  const Baseline trusting = baseline_of({build(1) + "// other bytes"});
  EXPECT_EQ(judge({trusting, forbidding}, build(2)).kind, VerdictKind::kRevoked);
}

}  // namespace
}  // namespace cuwarden::test

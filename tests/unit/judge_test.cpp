#include "judging.h"

namespace cuwarden::test {
namespace {

Entry ptx_entry(const char* kernel) {
  return {.image = ptx({kernel}), .kind = 1};
}

TEST(Judge, GivesEachVerdict) {
  const std::string cubin = fixture("sm_90.cubin");
  EXPECT_THAT(outcome(cubin, cubin), HasSubstr("known: its digest"));
  EXPECT_THAT(outcome(cubin, fixture("sm_90-lineinfo.cubin")), HasSubstr("equivalent"));
  EXPECT_EQ(outcome(cubin, ElfEditor(cubin).flip(".text.scale").bytes),
            "modified: 1 of 3 kernels differs");
  EXPECT_THAT(outcome(cubin, ptx({"miner"})), HasSubstr("unknown"));
  EXPECT_EQ(outcome(cubin, cubin.substr(0, 999)), "unreadable: it is truncated");
}

TEST(Judge, SaysWhichPartDiffers) {
  const std::string cubin = fixture("sm_100.cubin");
  const auto flipping = [&](const char* section, size_t offset) {
    return outcome(cubin, ElfEditor(cubin).flip(section, offset).bytes);
  };
  EXPECT_THAT(flipping(".nv.global.init", 0), HasSubstr("modified: only data differs"));
  EXPECT_THAT(flipping(".nv.info.scale", 4), HasSubstr("modified: launch attributes"));
  EXPECT_EQ(flipping(".nv.capmerc.text.scale", 20), "modified: 1 of 3 kernels differs");
}

TEST(Judge, NamesKernelsAgainstTheNearestModule) {
  const std::string near = ptx({"a", "b", "c"});
  const std::string module =
      ptx({"a", "d"}) + replaced(ptx({"b"}, 2), ".version 8.0\n.target sm_90\n", "");
  const Verdict verdict = judge({baseline_of({ptx({"a", "x", "y"}), near})}, module);
  EXPECT_EQ(verdict.nearest, sha256(near));
  EXPECT_THAT(verdict.changes.changed, ElementsAre("b"));
  EXPECT_THAT(verdict.changes.added, ElementsAre("d"));
  EXPECT_THAT(verdict.changes.removed, ElementsAre("c"));
}

TEST(Judge, ARenamedKernelIsStillRecognised) {
  std::string renamed = fixture("sm_90.cubin");
  for (const char* name : {"scale", "expose", "reverse"})
    renamed = replaced(renamed, name, std::string(strlen(name), 'x'));
  EXPECT_THAT(outcome(fixture("sm_90.cubin"), renamed),
              HasSubstr("modified: 3 of 3 kernels are new"));
}

TEST(Judge, EveryImageMustBeTrusted) {
  const Entry cubin{fixture("sm_90.cubin")};
  const std::string trusted = fatbin({cubin, ptx_entry("k")});
  EXPECT_THAT(outcome(trusted, fatbin({cubin})), HasSubstr("equivalent"));
  EXPECT_THAT(outcome(trusted, cubin.image), HasSubstr("equivalent"));
  EXPECT_THAT(outcome(trusted, fatbin({cubin, ptx_entry("k"), ptx_entry("miner")})),
              HasSubstr("modified: 1 of 5 kernels is new"));
  EXPECT_THAT(outcome(trusted, fatbin({cubin, ptx_entry("k"), {.image = "opaque..", .kind = 8}})),
              HasSubstr("modified: the baseline's module has no sm_90 nvvm"));
  EXPECT_THAT(outcome(trusted, fatbin({})), HasSubstr("unknown"));
}

TEST(Judge, AnImageIsTrustedOnlyWithItsSettings) {
  Entry entry = ptx_entry("k");
  const std::string trusted = fatbin({entry});
  entry.options = "--fmad=false";
  EXPECT_EQ(outcome(trusted, fatbin({entry})), "modified: compile options or flags differ");
  entry = ptx_entry("k");
  entry.arch = 80;
  EXPECT_THAT(outcome(trusted, fatbin({entry})), HasSubstr("modified"));
}

TEST(Judge, ImagesMayComeFromSeveralBaselines) {
  const Verdict verdict =
      judge({baseline_of({fatbin({ptx_entry("a")})}), baseline_of({fatbin({ptx_entry("b")})})},
            fatbin({ptx_entry("a"), ptx_entry("b")}));
  EXPECT_EQ(verdict.kind, VerdictKind::kEquivalent);
}

TEST(Judge, ARevocationInAnyBaselineWins) {
  const std::string module = fatbin({ptx_entry("k")});
  Baseline forbidding = baseline_of({});
  forbidding.revocations.insert({sha256("another"), {code_of(module)}, "security", "a miner"});
  const Verdict verdict = judge({baseline_of({module}), forbidding}, module);
  EXPECT_EQ(verdict.kind, VerdictKind::kRevoked);
  EXPECT_EQ(verdict.reason, "its sm_90 ptx was revoked by security: a miner");
}

TEST(Judge, ARevokedModuleVouchesForNothing) {
  const Entry cubin{fixture("sm_90.cubin")};
  Baseline baseline = baseline_of({fatbin({cubin, ptx_entry("k")})});
  baseline.revocations.insert({sha256("another"), {code_of(ptx({"k"}))}, "security", "a miner"});
  EXPECT_EQ(judge({baseline}, cubin.image).reason,
            "its code is listed only as part of a revoked module");
  EXPECT_EQ(judge({baseline, baseline_of({fatbin({cubin})})}, cubin.image).kind,
            VerdictKind::kEquivalent);
}

TEST(Judge, AHigherSerialReplacesOnlyItsOwnRelease) {
  Baseline earlier = baseline_of({ptx({"k"})});
  Baseline later = baseline_of({});
  later.header.serial = 1;
  EXPECT_EQ(judge({earlier, later}, ptx({"k"})).kind, VerdictKind::kUnknown);
  earlier.header.release = "other";
  EXPECT_EQ(judge({earlier, later}, ptx({"k"})).kind, VerdictKind::kKnown);
}

TEST(Judge, AnApprovalRunsOutForTheModuleAndItsRebuilds) {
  const Time end = must(parse_time("2030-01-01"));
  Baseline baseline = baseline_of({ptx({"k"})});
  baseline.modules.begin()->second.sources = {{.how = std::string(kApproved), .until = end}};
  for (const std::string& module : {ptx({"k"}), ptx({"k"}) + "// rebuilt"}) {
    EXPECT_FALSE(is_finding(judge({baseline}, module, end).kind));
    const Verdict late = judge({baseline}, module, end + std::chrono::seconds(1));
    EXPECT_EQ(late.kind, VerdictKind::kUnknown);
    EXPECT_THAT(late.reason, HasSubstr("has run out"));
  }
}

}  // namespace
}  // namespace cuwarden::test

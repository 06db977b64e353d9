#include <span>

#include "base/atomic_file.h"
#include "base/json_reader.h"
#include "output/sarif_message.h"
#include "output/sarif_report.h"
#include "support.h"

namespace cuwarden::test {
namespace {

class Sarif : public ::testing::Test {
 protected:
  void create(const std::string& name) {
    std::filesystem::create_directories(std::filesystem::path(folder / name).parent_path());
    must(write_atomically(folder / name, "content"));
  }

  void add_finding(VerdictKind kind, const std::string& path) {
    const FileEvent event{.module = {.digest = sha256(path), .path = path},
                          .verdict = {.kind = kind, .reason = "a reason"}};
    must(report.write({.body = event}));
  }

  JsonObject run(int exit_status) {
    return must(document.parse(report.to_json(exit_status))).objects("runs").at(0);
  }

  static JsonObject place_of(const JsonObject& result) {
    return result.objects("locations").at(0).object("physicalLocation");
  }

  TemporaryFolder folder;
  SarifLocator locator{folder / "", "train.baseline"};
  SarifReport report{"1.2.3", locator};
  JsonDocument document;
};

TEST_F(Sarif, AnotherVendorsCodeIsANoteAndTheRunSucceeds) {
  create("rocm.whl");
  report.add_other_vendor("rocm.whl!/libhip.so", "AMD's GPU code is not checked");
  const JsonObject written = run(0);
  EXPECT_TRUE(written.objects("invocations").at(0).optional_flag("executionSuccessful"));
  const std::vector<JsonObject> results = written.objects("results");
  ASSERT_EQ(results.size(), 1);
  EXPECT_EQ(results[0].text("ruleId"), "other-vendor");
  EXPECT_EQ(results[0].text("level"), "note");
  EXPECT_EQ(results[0].object("message").text("text"),
            "GPU code of another vendor: rocm.whl!/libhip.so: AMD's GPU code is not checked.");
  EXPECT_EQ(place_of(results[0]).object("artifactLocation").text("uri"), "rocm.whl");
  const JsonObject rule =
      written.object("tool").object("driver").objects("rules").at(results[0].number("ruleIndex"));
  EXPECT_EQ(rule.text("id"), "other-vendor");
  EXPECT_FALSE(rule.has("properties")) << "a security severity would make it a vulnerability";
}

TEST_F(Sarif, TheDiskDecidesWhereAFilesNameEnds) {
  for (const char* name : {"wow!/a@b.whl", "images.tar", "-", "c:d"}) create(name);
  EXPECT_EQ(locator.locate("wow!/a@b.whl!/x.tar!/op.so").uri, "wow%21/a%40b.whl");
  EXPECT_EQ(locator.locate("wow!/a@b.whl!/x.tar!/op.so").inner_path, "!/x.tar!/op.so");
  EXPECT_EQ(locator.locate("./images.tar@train:1!/op.so").uri, "images.tar");
  EXPECT_EQ(locator.locate("c:d").uri, "c%3Ad");
  EXPECT_EQ(locator.locate("./-").uri, "-");
  for (const char* no_file : {"-", "-!/op.so", "docker://host/train:1!/op.so", "wow!", "gone", ""})
    EXPECT_EQ(locator.locate(no_file).uri, "train.baseline") << no_file;
}

TEST_F(Sarif, ANameMakesNoLinkAndNoPlaceholder) {
  EXPECT_EQ(sarif_message("Not checked", "\\[a](b){0}\n\xff", "why"),
            R"(Not checked: \\\[a\](b){{0}}\\x0a\\xff: why.)");
}

TEST_F(Sarif, TooManyResultsAreCutFromTheLeastSevere) {
  for (int i = 0; i < 4999; ++i) add_finding(VerdictKind::kUnknown, fmt::format("a!/{}.so", i));
  add_finding(VerdictKind::kRevoked, "z.so");
  EXPECT_EQ(run(1).objects("results").at(0).text("ruleId"), "revoked");

  must(report.write({.body = Gap{.reason = "it is damaged", .path = "z.whl"}}));
  const std::vector<JsonObject> results = run(2).objects("results");
  ASSERT_EQ(results.size(), 5000);
  EXPECT_THAT(std::string(results[0].object("message").text("text")),
              HasSubstr("2 of 5001 results are left out"));
  EXPECT_EQ(results[1].text("ruleId"), "revoked");
  EXPECT_EQ(results[2].text("ruleId"), "uncovered");
  std::set<uint64_t> lines;
  for (const JsonObject& result : std::span(results).subspan(3))
    lines.insert(place_of(result).object("region").number("startLine"));
  EXPECT_EQ(lines.size(), 4997);
}

TEST_F(Sarif, LongNamesKeepWithinTheLimitsOfSize) {
  for (int i = 0; i < 5000; ++i)
    add_finding(VerdictKind::kUnknown, fmt::format("{}{}", i, std::string(250, '\n')));
  EXPECT_LT(report.to_json(1).size(), 10'000'000);
  EXPECT_EQ(run(1).objects("results").at(0).text("ruleId"), "omitted");
  EXPECT_LE(sarif_message("Not checked", "", std::string(9999, '[')).size(), 2048);
}

}  // namespace
}  // namespace cuwarden::test

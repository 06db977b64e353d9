#include "baseline/zstd_lines.h"
#include "support.h"

namespace cuwarden::test {
namespace {

std::string sample() {
  Baseline baseline = baseline_of({fixture("sm_90.fatbin"), fixture("sm_35.cubin"), ptx({"k"})});
  baseline.header = {"train",       "2.1",     7,      parse_time("2030-01-01"),
                     {"575.57.08"}, {"sm_90"}, {"why"}};
  baseline.revocations.insert({sha256("a"), {sha256("b")}, "security", "a miner"});
  return must(encode_baseline(baseline));
}

std::string unpacked(Bytes bytes) {
  ZstdLineReader reader(bytes);
  std::string text;
  while (const auto line = must(reader.next())) text.append(*line).push_back('\n');
  return text;
}

std::string error_after(std::string_view from, std::string_view to) {
  return error_of(BaselineFile::parse(zstd(replaced(unpacked(sample()), from, to))));
}

TEST(BaselineFile, ComesBackWhole) {
  const BaselineFile file = must(BaselineFile::parse(sample()));
  EXPECT_EQ(file.digest(), sha256(sample()));
  EXPECT_EQ(file.header().serial, 7);
  EXPECT_EQ(must(encode_baseline(must(file.read_whole()))), sample());
}

TEST(BaselineFile, DoesNotDependOnTheOrderOfLoads) {
  EXPECT_EQ(must(encode_baseline(baseline_of({ptx({"a"}), ptx({"b"})}))),
            must(encode_baseline(baseline_of({ptx({"b"}), ptx({"a"}), ptx({"b"})}))));
}

TEST(BaselineFile, CanBeRepackedByHand) {
  const std::string repacked = zstd(replaced(unpacked(sample()), "\n", "\r\n"));
  EXPECT_EQ(must(encode_baseline(must(must(BaselineFile::parse(repacked)).read_whole()))),
            sample());
}

TEST(BaselineFile, NoticesDamageAnywhere) {
  constexpr size_t kSealSize = 40;
  std::string bytes = sample();
  for (size_t at = 0; at < bytes.size() - kSealSize; ++at) {
    ASSERT_FALSE(BaselineFile::parse(bytes.substr(0, at))) << "cut at " << at;
    bytes[at] ^= 4;
    ASSERT_FALSE(BaselineFile::parse(bytes)) << "changed at " << at;
    bytes[at] ^= 4;
  }
}

TEST(BaselineFile, SaysWhatIsWrong) {
  EXPECT_THAT(error_after("\"version\":1", "\"version\":2"), HasSubstr("format version 2"));
  EXPECT_THAT(error_after("\"scheme\":\"code1", "\"scheme\":\"code2"), HasSubstr("scheme"));
  EXPECT_THAT(error_after("\"modules\":3", "\"modules\":4"),
              HasSubstr("line 5: a \"module\" record"));
  EXPECT_THAT(error_after("\"code_digest\":\"code1:", "\"code_digest\":\"x"),
              HasSubstr("line 2: \"code_digest\""));
  EXPECT_THAT(error_after("\"kernels\":[0", "\"kernels\":[99"),
              HasSubstr("\"kernels\" is missing or wrong"));
  EXPECT_THAT(error_of(BaselineFile::parse("{}")), HasSubstr("not a baseline"));
}

}  // namespace
}  // namespace cuwarden::test

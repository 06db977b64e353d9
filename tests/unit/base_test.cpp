#include <sys/resource.h>
#include <unistd.h>

#include <future>

#include "base/atomic_file.h"
#include "base/byte_budget.h"
#include "base/json_reader.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "pipeline/learner.h"
#include "platform/mapped_file.h"
#include "platform/proc.h"
#include "support.h"

namespace cuwarden::test {
namespace {

TEST(Sha256, MatchesThePublishedVector) {
  const std::string text =
      "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
  EXPECT_EQ(digest_text(sha256("abc")), text);
  EXPECT_EQ(parse_digest(text), sha256("abc"));
  EXPECT_FALSE(parse_digest(text, "code1"));
  EXPECT_FALSE(parse_digest(text.substr(0, 70) + "g"));
}

TEST(Split, TakesAnyByteAsASeparatorAndLeavesOutEmptyPieces) {
  using Pieces = std::vector<std::string_view>;
  EXPECT_EQ(split("\r\na,b\r\n\nc", "\r\n"), (Pieces{"a,b", "c"}));
  EXPECT_EQ(split(Bytes("a\0z\xff", 4), Bytes("\xff\0", 2)), (Pieces{"a", "z"}));
  EXPECT_EQ(split("a b", ""), Pieces{"a b"});
  EXPECT_EQ(split("  ", " "), Pieces{});
  EXPECT_EQ(split({}, " "), Pieces{});
}

TEST(ByteBudget, ASmallRequestDoesNotPassALargeOne) {
  ByteBudget budget(10);
  const auto request = [&](uint64_t size) {
    return std::async(std::launch::async, [&budget, size] { budget.take(size); });
  };
  ByteBudget::Share held = budget.take(6);
  const auto large = request(8);
  // Small ones are granted only until the large one has arrived.
  std::future<void> small;
  bool is_waiting = false;
  for (int attempt = 0; attempt < 10'000 && !is_waiting; ++attempt) {
    small = request(1);
    is_waiting = small.wait_for(std::chrono::milliseconds(200)) == std::future_status::timeout;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  EXPECT_TRUE(is_waiting);
  held.reset();
  large.wait();
  small.wait();
}

TEST(Bytes, SliceRefusesOverflow) {
  EXPECT_EQ(slice("abcd", 1, 3), "bcd");
  EXPECT_FALSE(slice("abcd", 1, 4));
  EXPECT_FALSE(slice("abcd", 2, UINT64_MAX));
}

TEST(Text, HostileTextStaysOnePlainLine) {
  EXPECT_EQ(printable("a\x1b[2J\n\xff caf\xc3\xa9"), "a\\x1b[2J\\x0a\\xff caf\xc3\xa9");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");
}

TEST(Json, AnyBytesComeBackAsValidText) {
  const std::string line = JsonLine().field("name", std::string("a\"\n\0\xff", 5)).finish();
  JsonDocument document;
  EXPECT_EQ(must(document.parse(line)).text("name"), std::string("a\"\n\0\xEF\xBF\xBD", 7));
}

TEST(Json, DeepNestingIsAnErrorNotACrash) {
  JsonDocument document;
  EXPECT_THAT(error_of(document.parse(std::string(1'000'000, '['))), HasSubstr("not JSON"));
}

TEST(Time, ReadsDatesAndOffsets) {
  EXPECT_EQ(time_text(must(parse_time("2026-01-02T03:04:05.678Z"))), "2026-01-02T03:04:05.678Z");
  EXPECT_EQ(time_text(must(parse_time("2026-01-02T01:00:00+02:30"))), "2026-01-01T22:30:00.000Z");
  EXPECT_EQ(time_text(must(parse_time("9999-12-31"))), "9999-12-31T23:59:59.999Z");
  for (const char* bad : {"2026-02-30", "01/02/2026", "2026-01-02T03:04:05", "2026-1-2", ""}) {
    EXPECT_FALSE(parse_time(bad)) << bad;
  }
}

TEST(AtomicFile, AFailedWriteLeavesTheOldFileAndNoLitter) {
  const TemporaryFolder folder;
  must(write_atomically(folder / "file", "old"));
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{100, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const Status written = write_atomically(folder / "file", std::string(1000, 'x'));
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_THAT(error_of(written), HasSubstr("File too large"));
  EXPECT_EQ(must(read_file(folder / "file", 10000)), "old");
  EXPECT_THAT(folder.names(), ElementsAre("file"));
}

TEST(AtomicFile, WritesThroughALinkAndKeepsPermissions) {
  const TemporaryFolder folder;
  must(write_atomically(folder / "file", "old", 0600));
  std::filesystem::create_symlink("file", folder / "link");
  must(write_atomically(folder / "link", "new"));
  EXPECT_EQ(must(read_file(folder / "file", 10)), "new");
  EXPECT_EQ(std::filesystem::status(folder / "file").permissions(), std::filesystem::perms(0600));
}

TEST(MappedFile, SurvivesAndReportsTruncation) {
  const TemporaryFolder folder;
  must(write_atomically(folder / "file", std::string(100'000, 'x')));
  const MappedFile file = must(MappedFile::open(folder / "file"));
  EXPECT_TRUE(file.check_unchanged());
  ASSERT_EQ(truncate((folder / "file").c_str(), 0), 0);
  EXPECT_TRUE(all_zero(file.bytes()));
  EXPECT_THAT(error_of(file.check_unchanged()), HasSubstr("changed"));
}

TEST(Proc, FindsTheContainerIdOfEachRuntime) {
  const std::string id(64, 'a');
  EXPECT_EQ(container_id_in("0::/system.slice/docker-" + id + ".scope\n"), id);
  EXPECT_EQ(container_id_in("0::/kubepods/besteffort/pod1-2/" + id + "\n"), id);
  EXPECT_EQ(container_id_in("0::/user.slice/user-1000.slice\n"), "");
}

TEST(Proc, BothWaysOfReadingMappingsAgree) {
  const auto code = reinterpret_cast<uint64_t>(&fixture);
  const std::string program = must(read_link("/proc/self/exe"));
  EXPECT_EQ(must(MemoryMap(getpid()).find(code)).path, program);
  std::vector<std::string> holders;
  for (const Mapping& mapping : must(read_mappings(getpid()))) {
    if (mapping.start <= code && code < mapping.end) holders.push_back(mapping.path);
  }
  EXPECT_THAT(holders, ElementsAre(program));
}

TEST(Learner, TakesTheDriverVersionFromItsName) {
  EXPECT_EQ(driver_version_in("/usr/lib/libcuda.so.575.57.08"), "575.57.08");
  EXPECT_EQ(driver_version_in("/usr/lib/wsl/lib/libcuda.so.1.1"), "");
  EXPECT_EQ(driver_version_in("/usr/lib/libcuda.so.1"), "");
}

}  // namespace
}  // namespace cuwarden::test

#include <thread>

#include "alerts/alert_reader.h"
#include "alerts/alert_store.h"
#include "base/atomic_file.h"
#include "baseline/editions.h"
#include "support.h"

namespace cuwarden::test {
namespace {

LoadEvent finding(const std::string& bytes, pid_t pid, const std::string& workload = "train") {
  return {.api = "cuModuleLoadData",
          .process = {.pid = pid, .exe = "/usr/bin/python3"},
          .module = {sha256(bytes), Format::kPtx, bytes.size(), Origin::kMemory},
          .verdict = {.reason = "it is new", .workload = workload}};
}

class Store : public ::testing::Test {
 protected:
  AlertReader reader() {
    must(store->flush());
    return must(AlertReader::open(folder / "state"));
  }

  TemporaryFolder folder;
  std::unique_ptr<AlertStore> store = std::make_unique<AlertStore>(folder / "state");
};

TEST_F(Store, CountsEveryFindingOfManyThreads) {
  constexpr int kThreads = 6;
  constexpr int kEach = 300;
  const std::string baseline = folder / "train.baseline";
  must(write_atomically(baseline, must(encode_baseline(baseline_of({ptx({"k"})})))));
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      const pid_t pid = 1 + thread / 2;
      for (int i = 0; i < kEach; ++i) {
        const std::string bytes = fmt::format("module {} of {}", i % 50, pid);
        EXPECT_TRUE(store->record(finding(bytes, pid), bytes));
        if (i == kEach / 2) {
          store->use_baselines({must(open_signed(baseline, {}))});
        }
      }
    });
  }
  threads.clear();
  AlertReader read = reader();
  const std::vector<Alert> alerts = must(read.alerts());
  ASSERT_EQ(alerts.size(), kThreads / 2);
  for (const Alert& alert : alerts) {
    EXPECT_EQ(alert.count, 2 * kEach);
    EXPECT_EQ(alert.module_count, 50);
    for (const SeenModule& seen : must(read.modules_of(alert.id, kMaxListedModules)))
      EXPECT_TRUE(read.evidence(must(seen.module.digest)));
  }
  EXPECT_EQ(must(read.baselines({})).size(), 1);
}

TEST_F(Store, KeepsWorkloadsApartAndTheirEvidenceOnce) {
  EXPECT_EQ(must(store->record(finding("a", 1), "a")), 1);
  EXPECT_EQ(must(store->record(finding("a", 2, "serve"), "a")), 2);
  EXPECT_EQ(must(store->record(finding("a", 3), "a")), 1);
  const std::filesystem::directory_iterator files(folder / "state/evidence");
  EXPECT_EQ(std::distance(begin(files), end(files)), 1);
}

TEST_F(Store, GroupsGapsByWhatWentWrong) {
  const auto lost = [&](uint64_t count) {
    return must(store->record(
        Gap{.kind = GapKind::kLost, .reason = fmt::format("{} loads", count), .count = count}));
  };
  const auto undeclared = [&](const std::string& bytes, pid_t pid) {
    const LoadEvent load = finding(bytes, pid);
    return must(store->record(Gap{.kind = GapKind::kUndeclared,
                                  .reason = "it declares no workload",
                                  .process = load.process,
                                  .module = load.module}));
  };
  EXPECT_THAT((std::vector{lost(3), undeclared("a", 1), lost(40), undeclared("b", 2)}),
              ElementsAre(1, 2, 1, 2));
  const std::vector<Alert> alerts = must(reader().alerts());
  EXPECT_EQ(alerts.at(0).count, 43);
  EXPECT_EQ(alerts.at(1).module_count, 2);
}

TEST_F(Store, StillCountsOnceItsTablesAreFull) {
  store = std::make_unique<AlertStore>(folder / "state", StoreLimits{.table_bytes = 1});
  for (int i = 0; i < 40; ++i) must(store->record(finding(std::to_string(i), 1), std::nullopt));
  const Alert alert = must(reader().alert(1));
  EXPECT_THAT((std::vector{alert.count, alert.module_count, alert.unlisted}),
              ElementsAre(40, 4, 36));
}

TEST_F(Store, KeepsTheContainerAndThePod) {
  LoadEvent load = finding("a", 1);
  load.process.container = {"c0ffee", "trainer", "example.org/train:3", "sha256:00", true};
  load.process.pod = {"research", "train-0", "1234", "Job/train"};
  must(store->record(load, std::nullopt));
  const Process kept = must(reader().processes_of(1, 1)).at(0).process;
  EXPECT_EQ(kept.container.image, "example.org/train:3");
  EXPECT_TRUE(kept.container.is_unverified);
  EXPECT_EQ(must(kept.pod).name_space, "research");
  EXPECT_EQ(must(kept.pod).owner, "Job/train");
}

TEST_F(Store, RefusesALinkInPlaceOfItsEvidence) {
  std::filesystem::create_directory(folder / "other");
  std::filesystem::create_directory_symlink(folder / "state", folder / "other/evidence");
  EXPECT_THAT(error_of(AlertStore(folder / "other").open()), HasSubstr("not a plain folder"));
}

}  // namespace
}  // namespace cuwarden::test

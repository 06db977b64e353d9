#include "output/level_filter.h"

#include "support.h"

namespace cuwarden::test {
namespace {

struct CountingSink : Sink {
  Status write(const Event& /*event*/) override {
    ++count;
    return Ok{};
  }
  size_t count = 0;
};

struct FilteredLog {
  explicit FilteredLog(EventLevel level) : filter(sink, level) {}

  bool takes(const EventBody& body) {
    const size_t before = sink->count;
    must(filter.write({.body = body}));
    return sink->count != before;
  }

  std::shared_ptr<CountingSink> sink = std::make_shared<CountingSink>();
  LevelFilter filter;
};

LoadEvent load_with(VerdictKind verdict, pid_t pid = 7) {
  return {.process = {.pid = pid, .start_time = Time(), .exe = "/usr/bin/python3"},
          .module = {.digest = sha256("module"), .origin = Origin::kMapping},
          .verdict = {.kind = verdict, .workload = "train"}};
}

TEST(LevelFilter, AnyChangeOfProcessModuleOrOutcomeIsWritten) {
  const std::vector<std::function<void(LoadEvent&)>> changes = {
      [](LoadEvent& load) { ++load.process.pid; },
      [](LoadEvent& load) { load.process.start_time = now(); },
      [](LoadEvent& load) { load.process.exe = "/tmp/other"; },
      [](LoadEvent& load) { load.module.digest = sha256("other"); },
      [](LoadEvent& load) { load.module.origin = Origin::kMemory; },
      [](LoadEvent& load) { load.verdict.kind = VerdictKind::kRevoked; },
      [](LoadEvent& load) {
        load.verdict.traits = {{"kernel", "sign"}};
      },
      [](LoadEvent& load) { load.verdict.workload = "serve"; },
      [](LoadEvent& load) { load.verdict.generator = sha256("generator"); },
      [](LoadEvent& load) { load.action = Action::kKilled; },
      [](LoadEvent& load) { load.caller = "/lib/a.so"; },
      [](LoadEvent& load) { load.is_recheck = true; },
      [](LoadEvent& load) { ++load.alert; }};
  for (size_t i = 0; i < changes.size(); ++i) {
    FilteredLog log(EventLevel::kFirst);
    LoadEvent load = load_with(VerdictKind::kUnknown);
    EXPECT_TRUE(log.takes(load));
    ++load.load_id;
    EXPECT_FALSE(log.takes(load));
    changes[i](load);
    EXPECT_TRUE(log.takes(load)) << i;
    EXPECT_FALSE(log.takes(load)) << i;
  }
}

TEST(LevelFilter, AFindingThatComesBackIsWrittenAgain) {
  FilteredLog log(EventLevel::kFindings);
  EXPECT_TRUE(log.takes(load_with(VerdictKind::kUnknown)));
  EXPECT_FALSE(log.takes(load_with(VerdictKind::kKnown)));
  EXPECT_TRUE(log.takes(load_with(VerdictKind::kUnknown)));
}

TEST(LevelFilter, WhatWasNotCheckedPassesEveryTime) {
  const LoadEvent load = load_with(VerdictKind::kUnreadable);
  const Gap unexamined{.kind = GapKind::kUndeclared,
                       .process = load.process,
                       .module = load.module,
                       .examination = Examination{.fault = "no worker"}};
  for (const EventLevel level : {EventLevel::kFirst, EventLevel::kFindings}) {
    FilteredLog log(level);
    for (const EventBody& body : std::vector<EventBody>{
             load, unexamined, Gap{.kind = GapKind::kLost, .process = load.process, .count = 1},
             Gap{.process = load.process}, Notice{"driver", "missing"}}) {
      EXPECT_TRUE(log.takes(body));
      EXPECT_TRUE(log.takes(body));
    }
  }
}

TEST(LevelFilter, AFloodMakesItForgetOnlyWhatIsNotLoadedAnyMore) {
  FilteredLog log(EventLevel::kFirst);
  const LoadEvent idle = load_with(VerdictKind::kKnown, 1);
  const LoadEvent busy = load_with(VerdictKind::kKnown, 2);
  ASSERT_TRUE(log.takes(idle) && log.takes(busy));
  for (size_t i = 0; i < 2 * LevelFilter::kRememberedLoads; ++i) {
    ASSERT_TRUE(log.takes(load_with(VerdictKind::kKnown, static_cast<pid_t>(i + 3))));
    ASSERT_FALSE(log.takes(busy));
  }
  EXPECT_TRUE(log.takes(idle));
}

}  // namespace
}  // namespace cuwarden::test

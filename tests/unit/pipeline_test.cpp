#include "pipeline/pipeline.h"

#include <sys/wait.h>

#include <future>

#include "agent/enforcer.h"
#include "alerts/alert_reader.h"
#include "platform/proc.h"
#include "support.h"

namespace cuwarden::test {
namespace {

using Answer = LoadHandler::Answer;
using namespace std::chrono_literals;

// Only a hang takes this long.
constexpr auto kForever = 300s;

// Takes no event until it is opened.
class GatedSink : public Sink {
 public:
  Status write(const Event& event) override {
    opened_.wait();
    events.push_back(event);
    return Ok{};
  }
  void open() { gate_.set_value(); }

  std::vector<Event> events;

 private:
  std::promise<void> gate_;
  std::future<void> opened_ = gate_.get_future();
};

class Decisions : public ::testing::Test {
 protected:
  Decisions() { outputs.add(sink); }

  Answer load(const std::string& bytes, const ProcessRef& process = {.pid = 7},
              bool has_bytes = true) {
    LoadedModule module{{sha256(bytes), Format::kPtx, bytes.size(), Origin::kMemory}};
    module.bytes = [bytes, has_bytes] {
      return has_bytes ? std::optional<Bytes>(bytes) : std::nullopt;
    };
    return pipeline.on_load({.api = "cuModuleLoadData",
                             .time = now(),
                             .ref = process,
                             .process = {.pid = process.pid},
                             .modules = {module}});
  }

  // "unknown killed"
  std::vector<std::string> outcomes() {
    pipeline.finish(kForever);
    std::vector<std::string> all;
    for (const Event& event : sink->events) {
      if (const auto* gap = std::get_if<Gap>(&event.body))
        all.push_back(fmt::format("{} {}", name_of(gap->kind), name_of(gap->action)));
      if (const auto* one = std::get_if<LoadEvent>(&event.body))
        all.push_back(fmt::format("{} {}", name_of(one->verdict.kind), name_of(one->action)));
    }
    return all;
  }

  const std::string good = ptx({"good"});
  Declaration declaration{.workload = "train", .enforce = true};
  std::vector<pid_t> killed;
  std::vector<std::string> notices;
  std::function<Result<Action>(const ProcessRef&)> kill = [this](const ProcessRef& process) {
    killed.push_back(process.pid);
    return Action::kKilled;
  };
  std::shared_ptr<const Judge> judge =
      std::make_shared<Judge>(std::vector{must(as_file(baseline_of({good})))});
  std::shared_ptr<GatedSink> sink = std::make_shared<GatedSink>();
  TemporaryFolder folder;
  ContentReader contents;
  AlertStore store{folder / "state"};
  Outputs outputs;
  Pipeline pipeline{{.identify = [this](const ProcessRef&) { return declaration; },
                     .judge_for =
                         [this](const Declaration& job) {
                           return job.workload == "train"
                                      ? judge
                                      : std::make_shared<Judge>(std::vector<SharedBaseline>());
                         },
                     .enforce = [this](const ProcessRef& process) { return kill(process); },
                     .notify = [this](const Notice& notice) { notices.push_back(notice.status); }},
                    contents,
                    store,
                    outputs};
};

TEST_F(Decisions, OnlyAFindingOfAnEnforcedWorkloadKills) {
  sink->open();
  EXPECT_EQ(load(good), Answer::kAllow);
  EXPECT_EQ(load(good + "// rebuilt"), Answer::kAllow);
  EXPECT_EQ(load(ptx({"good"}, 2), {.pid = 7}), Answer::kRefuse);
  declaration.enforce = false;
  EXPECT_EQ(load(ptx({"miner"})), Answer::kAllow);
  EXPECT_THAT(killed, ElementsAre(7));
  EXPECT_THAT(outcomes(), ElementsAre("known allowed", "equivalent allowed", "modified killed",
                                      "unknown allowed"));
}

TEST_F(Decisions, NoneWaitsForTheReportOfAnother) {
  for (const char* kernel : {"first", "second"}) EXPECT_EQ(load(ptx({kernel})), Answer::kRefuse);
  EXPECT_EQ(load(good), Answer::kAllow);
  EXPECT_THAT(killed, ElementsAre(7, 7));
  sink->open();
  EXPECT_THAT(outcomes(), ElementsAre("unknown killed", "unknown killed", "known allowed"));
}

TEST_F(Decisions, AWorkloadWithNoBaselineIsKilledOnlyIfThatIsAskedFor) {
  sink->open();
  declaration.workload = "other";
  EXPECT_EQ(load(good), Answer::kAllow);
  declaration.kill_undeclared = true;
  EXPECT_EQ(load(good), Answer::kRefuse);
  EXPECT_THAT(outcomes(), ElementsAre("undeclared allowed", "undeclared killed"));
}

TEST_F(Decisions, BytesThatAreGoneNeitherKillNorPass) {
  sink->open();
  EXPECT_EQ(load(ptx({"miner"}), {.pid = 7}, false), Answer::kUnchecked);
  EXPECT_EQ(load(good, {.pid = 7}, false), Answer::kAllow);
  EXPECT_THAT(killed, IsEmpty());
  EXPECT_THAT(outcomes(), ElementsAre("known allowed"));
}

TEST_F(Decisions, AKillThatFailsIsToldAndNotClaimed) {
  sink->open();
  kill = [](const ProcessRef&) { return fail("it is not permitted"); };
  load(ptx({"miner"}));
  EXPECT_THAT(outcomes(), ElementsAre("unknown allowed"));
  EXPECT_THAT(notices, ElementsAre("kill_failed"));
}

TEST_F(Decisions, NothingIsKilledOnceItCouldNotBeRecorded) {
  sink->open();
  pipeline.finish(0s);
  EXPECT_EQ(load(ptx({"miner"})), Answer::kUnchecked);
  EXPECT_THAT(killed, IsEmpty());
}

TEST_F(Decisions, TheKillHitsOnlyTheVeryProcessAndIsStored) {
  sink->open();
  Enforcer enforcer;
  kill = [&](const ProcessRef& process) { return enforcer.kill(process); };
  const pid_t child = fork();
  if (child == 0) _exit(static_cast<int>(sleep(kForever.count())));
  const uint64_t start = must(read_status(child)).start_ticks;
  EXPECT_EQ(load(ptx({"miner"}), {child, start + 1}), Answer::kAllow);
  EXPECT_TRUE(is_running(child, start));
  EXPECT_EQ(load(ptx({"miner"}), {child, start}), Answer::kRefuse);
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WTERMSIG(status), SIGKILL);
  EXPECT_THAT(outcomes(), ElementsAre("unknown allowed", "unknown killed"));
  EXPECT_EQ(must(must(AlertReader::open(folder / "state")).alert(1)).killed, 1);
}

}  // namespace
}  // namespace cuwarden::test

#include <unistd.h>

#include "inventory/inventory_reader.h"
#include "inventory/inventory_writer.h"
#include "platform/proc.h"
#include "support.h"

namespace cuwarden::test {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::SizeIs;

class Inventory : public ::testing::Test {
 protected:
  void load(const std::string& user, const std::string& module, const ProcessRef& process = {}) {
    const Load loaded{.time = time += 1ms, .ref = process, .process = {.user = user}};
    running.note(
        {loaded, {sha256(module)}, "", ModuleStatus::kUnlisted, nullptr, running.reloads()});
  }

  std::vector<std::string> owners_of(const std::string& module) {
    std::vector<std::string> users;
    auto reader = must(InventoryReader::open(folder / "."));
    for (const auto& entry : must(reader.owners_of(to_hex(bytes_of(sha256(module))), {})))
      users.push_back(entry.owner.user);
    return users;
  }

  std::vector<std::string> losses() {
    return must(must(InventoryReader::open(folder / ".")).losses());
  }

  const ProcessRef self{getpid(), must(read_status(getpid())).start_ticks};
  Time time = now();
  TemporaryFolder folder;
  RunningProcesses running;
  InventoryWriter writer{folder / ".", {24h, 12, 8}, running, [](const Notice& notice) {
                           ADD_FAILURE() << notice.reason;
                         }};
};

TEST_F(Inventory, AnOwnerWithEndlessModulesLosesOnlyItsOwnOldest) {
  load("alice", "0", {.pid = -1});
  for (int i = 0; i < 100; ++i) load("bob", std::to_string(i), {.pid = -2});
  writer.write({});
  EXPECT_THAT(owners_of("0"), ElementsAre("alice"));
  EXPECT_THAT(owners_of("99"), ElementsAre("bob"));
  EXPECT_THAT(losses(), ElementsAre(HasSubstr("lacks 93 modules")));
}

TEST_F(Inventory, OwnersThatNoLongerRunMakeWayFirst) {
  load("running", "common", self);
  writer.write({});
  for (int i = 0; i < 20; ++i) {
    load(fmt::format("user{}", i), "common", {.pid = -1 - i});
    writer.write({});
  }
  EXPECT_THAT(owners_of("common"), AllOf(SizeIs(12), Contains("running"), Contains("user19")));
  EXPECT_THAT(losses(), ElementsAre(HasSubstr("lacks 9 owners")));
}

TEST_F(Inventory, OneModuleFromEndlessPathsTakesBoundedRoom) {
  for (int i = 0; i < 100; ++i) {
    const Load loaded{.time = now(), .ref = {.pid = -1 - i}};
    const ModuleFacts module{.digest = sha256("same"), .path = fmt::format("/tmp/{}/op.so", i)};
    running.note({loaded, module, "", ModuleStatus::kUnlisted, nullptr, running.reloads()});
    writer.write({});
  }
  Database database = must(create_inventory(folder / "."));
  EXPECT_LT(must(database.number("SELECT count(*) FROM sources")), 10);
}

TEST_F(Inventory, ALoadThatWasDecidedBeforeAReloadIsRecheckedAfterIt) {
  const uint64_t before = running.reloads();
  running.note_reload();
  EXPECT_THAT(running.due_for_recheck(), IsEmpty());
  const Load loaded{.ref = self};
  running.note({loaded, {sha256("late")}, "", ModuleStatus::kListed, nullptr, before});
  EXPECT_THAT(running.due_for_recheck(), SizeIs(1));
  EXPECT_THAT(running.due_for_recheck(), IsEmpty());
}

TEST_F(Inventory, AProcessWithTooManyModulesIsNotTakenForRememberedInFull) {
  load("bob", "first", self);
  EXPECT_TRUE(must(running.snapshot_of(self)).is_whole);
  for (int i = 0; i < 20000; ++i) load("bob", std::to_string(i), self);
  EXPECT_FALSE(must(running.snapshot_of(self)).is_whole);
}

}  // namespace
}  // namespace cuwarden::test

#include "identity/bounded_wait.h"
#include "identity/cgroup_cache.h"
#include "identity/cgroup_names.h"
#include "identity/identity.h"
#include "identity/oci_records.h"
#include "kubernetes/object_stream.h"
#include "support.h"

namespace cuwarden::test {
namespace {

using namespace std::chrono_literals;

const std::string kId(64, 'a');
const std::string kOtherId(64, 'b');
const std::string kUid = "0f8fad5b-d9cb-469f-a165-70867728950e";
const std::string kPodSlice =
    "/kubepods.slice/kubepods-burstable.slice/"
    "kubepods-burstable-pod0f8fad5b_d9cb_469f_a165_70867728950e.slice";

bool matches(Rule rule, const Identity& identity) {
  rule.workload = "ruled";
  return decide({.rules = {rule}}, identity).workload == "ruled";
}

TEST(Rules, MatchAContainerImageHoweverItIsSpelt) {
  const auto fits = [](const char* glob, const char* image) {
    return matches({.images = {glob}}, {.container = {kId, "", image, "sha256:12"}});
  };
  EXPECT_TRUE(fits("ubuntu", "docker.io/library/ubuntu:24.04"));
  EXPECT_TRUE(fits("docker.io/library/ubuntu:latest", "ubuntu"));
  EXPECT_TRUE(fits("docker.io/pytorch/pytorch", "pytorch/pytorch:2"));
  EXPECT_TRUE(fits("r.test:5000/a", "r.test:5000/a:1"));
  EXPECT_TRUE(fits("r.test/a@sha256:12", "r.test/a:1"));
  EXPECT_FALSE(fits("r.test/a@sha256:13", "r.test/a:1"));
  EXPECT_FALSE(fits("r.test/a", "r.test/ab:1"));
  EXPECT_FALSE(fits("r.test/a:1", "r.test/a:2"));
  EXPECT_FALSE(fits("ubuntu", "evil.test/ubuntu"));
  EXPECT_FALSE(matches({.images = {"*"}}, {.container = {kId, "", "ubuntu", "", true}}));
}

TEST(Rules, NamesBelowAUnitOrCgroupChangeNothing) {
  const Identity nested{.cgroup = "/user.slice/user@1000.service/system.slice/dcgm.service"};
  EXPECT_FALSE(matches({.units = {"dcgm.service"}}, nested));
  EXPECT_TRUE(matches({.units = {"user@*.service"}}, nested));
  EXPECT_FALSE(matches({.cgroups = {"/*/dcgm.service"}}, nested));
  EXPECT_TRUE(matches({.cgroups = {"/user.slice/"}}, nested));
  EXPECT_FALSE(matches({.cgroups = {"/user"}}, nested));
  EXPECT_FALSE(matches({.units = {"dcgm.service"}}, {.cgroup = "/docker/a/dcgm.service"}));
}

TEST(Rules, EachSettingComesFromTheFirstRuleThatHasIt) {
  const WorkloadSettings settings{
      .rules = {{.images = {"a"}, .workload = "first"},
                {.namespaces = {"prod"}, .workload = "second", .enforce = true}}};
  const Declaration declaration =
      decide(settings, {.container = {kId, "", "a"}, .pod = Pod{"prod"}, .claim = "claimed"});
  EXPECT_EQ(declaration.workload, "first");
  EXPECT_TRUE(declaration.enforce);
}

TEST(Rules, NodeSoftwareCanBeDeniedAndKeepsEverySharedBaseline) {
  const auto decided = [](std::vector<Rule> rules) {
    return decide({.rules = std::move(rules)}, {.cgroup = "/system.slice/dcgm.service"});
  };
  const Rule is{.units = {"dcgm.service"}, .is_node_software = true};
  const Rule is_not{.units = {"dcgm.service"}, .is_node_software = false};
  const Rule shares{.cgroups = {"/"}, .shared = {"deny"}};
  EXPECT_TRUE(decided({}).is_node_software);
  EXPECT_TRUE(decided({is, is_not}).is_node_software);
  EXPECT_FALSE(decided({is_not, is}).is_node_software);
  EXPECT_FALSE(decided({{.cgroups = {"/"}, .workload = "any"}, is_not}).is_node_software);
  EXPECT_TRUE(decided({shares, is}).shared.contains("deny"));
  EXPECT_TRUE(decided({is, shares}).shared.contains("deny"));
}

TEST(Rules, ABadClaimDoesNotFallBackOnTheDefault) {
  const WorkloadSettings settings{
      .default_workload = "general",
      .kill_undeclared = true,
      .kubernetes = KubernetesSettings{.claims = {{{{"prod-*"}, {"serve"}}}}}};
  EXPECT_EQ(decide(settings, {.pod = Pod{"prod-1"}, .claim = "serve"}).workload, "serve");
  EXPECT_EQ(decide(settings, {.pod = Pod{"dev"}}).workload, "general");
  for (const char* claim : {"serve", "../x"}) {
    const Declaration refused = decide(settings, {.pod = Pod{"dev"}, .claim = claim});
    EXPECT_EQ(refused.workload, "");
    EXPECT_TRUE(refused.kill_undeclared);
  }
}

TEST(Identity, AnEngineThatCannotBeReadKillsNobody) {
  const WorkloadSettings settings{.default_workload = "general", .kill_undeclared = true};
  ContainerRecord record{.container = {kId}, .owner = 0, .problem = "no database"};
  const Declaration spared = decide(settings, identify(settings, "", record.owner, &record, {}));
  EXPECT_THAT(spared.reason, HasSubstr("no database"));
  EXPECT_FALSE(spared.kill_undeclared);
  record.container.is_unverified = true;
  EXPECT_TRUE(decide(settings, identify(settings, "", record.owner, &record, {})).kill_undeclared);
}

TEST(CgroupNames, TheOutermostPartCounts) {
  const std::string scope = "/system.slice/docker-" + kId + ".scope";
  EXPECT_EQ(part_named_by(scope + scope, "system.slice:docker:" + kId), scope);
  EXPECT_EQ(part_named_by("/a/b/a/b", "/a/b"), "/a/b");
  EXPECT_EQ(part_named_by("/top/a/b/c", "a/b"), "/top/a/b");
  EXPECT_EQ(part_named_by("/a/bc", "/a/b"), "");
  EXPECT_EQ(part_named_by("/a", "/"), "");
  EXPECT_EQ(pod_uid_in(kPodSlice + "/x/kubepods/pod" + std::string(32, '1')), kUid);
  EXPECT_EQ(pod_uid_in("/kubepods/besteffort/pod" + kUid + "/" + kId), kUid);
  EXPECT_EQ(pod_uid_in("/machine.slice/libpod-" + kId + ".scope"), "");
}

TEST(Bundle, CriOCopiesAPodsAnnotationsSoContainerdsKeysAreIgnored) {
  const std::string config = fmt::format(
      R"({{"linux": {{"cgroupsPath": "kubepods-burstable.slice:crio:{0}"}}, "annotations": {{
        "io.kubernetes.cri-o.ContainerID": "{0}", "io.kubernetes.pod.namespace": "dev",
        "io.kubernetes.pod.name": "mine", "io.kubernetes.container.name": "main",
        "io.kubernetes.cri-o.ImageName": "r.test/a:1",
        "io.kubernetes.cri-o.ImageRef": "r.test/a@sha256:12",
        "io.kubernetes.cri.sandbox-namespace": "prod", "io.kubernetes.cri.sandbox-uid": "forged",
        "io.kubernetes.cri.image-name": "forged"}}}})",
      kId);
  const std::string own = kPodSlice + "/crio-" + kId + ".scope";
  const ContainerRecord record = must(read_bundle(config, kId, own + "/container")).record;
  EXPECT_EQ(record.cgroup, own);
  EXPECT_EQ(must(record.pod).name_space, "dev");
  EXPECT_EQ(must(record.pod).uid, kUid);
  EXPECT_EQ(record.container.image, "r.test/a:1");
  EXPECT_EQ(record.container.image_digest, "sha256:12");
  EXPECT_FALSE(read_bundle(config, kId, kPodSlice + "/crio-" + kOtherId + ".scope"));
}

TEST(RuncState, HoldsOnlyItsOwnCgroupWhereverVersion2IsMounted) {
  for (const char* mount : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
    const std::string state =
        fmt::format(R"({{"id": "c", "cgroup_paths": {{"": "{}/a/c"}}}})", mount);
    EXPECT_EQ(must(read_runc_state(state, "/a/c/below")).record.cgroup, "/a/c");
    EXPECT_FALSE(read_runc_state(state, "/user.slice/a/c"));
    EXPECT_FALSE(read_runc_state(state, "/a/cd"));
  }
}

TEST(CgroupCache, ForgetsOnlyWhatHasBeenGoneForAWhile) {
  const TemporaryFolder folder;
  const CgroupTree tree(folder / "");
  CgroupCache cache;
  struct stat status {};
  std::filesystem::create_directory(folder / "alive");
  ASSERT_EQ(stat((folder / "alive").c_str(), &status), 0);
  const ProcessRef alive{.cgroup_id = status.st_ino, .cgroup = "/alive"};
  const auto facts = cache.at(alive);
  // These had the same path before.
  for (uint64_t i = 1; i <= 200; ++i)
    cache.at({.cgroup_id = status.st_ino + i, .cgroup = "/alive"});
  const auto now = CgroupCache::Clock::now();
  cache.sweep(tree, now);
  EXPECT_EQ(cache.size(), 201);
  cache.sweep(tree, now + CgroupCache::kLinger);
  EXPECT_EQ(cache.size(), 1);
  for (uint64_t i = 1; i <= CgroupCache::kCapacity + 9; ++i) {
    cache.at({.cgroup_id = status.st_ino + i});
    ASSERT_EQ(cache.at(alive), facts);
  }
  EXPECT_EQ(cache.size(), CgroupCache::kCapacity);
}

TEST(PodTable, APodIsSurelyAbsentOnlyAfterALaterList) {
  PodTable table;
  const Pod pod{"dev", "a", kUid};
  table.replace_all({{.pod = {"dev", "a", "an-earlier-one"}}}, PodTable::Clock::now() - 1s);
  table.set_outage("");
  EXPECT_FALSE(table.wait_for(pod, 0ms).is_surely_absent);
  table.replace_all({}, PodTable::Clock::now());
  EXPECT_TRUE(table.wait_for(pod, 0ms).is_surely_absent);
  table.set_outage("down");
  EXPECT_FALSE(table.wait_for(pod, 0ms).is_surely_absent);
  EXPECT_EQ(table.wait_for(pod, 0ms).reason, "its pod is not known: down");
}

TEST(PodTable, AMirrorCountsOnlyUnderItsOwnNameAndDeletedPodsLinger) {
  PodTable table;
  const Pod fixed{"kube-system", "a", "hash"};
  table.put({.pod = {"dev", "a", "1"}, .mirror_of = "hash"}, false);
  EXPECT_FALSE(table.find(fixed));
  table.put({.pod = {"kube-system", "a", "2"}, .mirror_of = "hash"}, true);
  table.sweep(PodTable::Clock::now() - 1min);
  EXPECT_TRUE(table.find(fixed));
  table.sweep(PodTable::Clock::now() + 1s);
  EXPECT_FALSE(table.find(fixed));
  EXPECT_TRUE(table.find({.uid = "1"}));
}

TEST(ObjectStream, GivesTheSameObjectsWhereverTheTextIsCut) {
  const std::string list =
      R"({"metadata":{"v":"7","more":{}},"items":[{"n":"a}\"[\\","x":[{}]}, {"n":"b"}]})";
  for (size_t cut = 0; cut < list.size(); ++cut) {
    std::vector<std::string> names;
    ObjectStream stream(ObjectStream::kListItems, [&](const JsonObject& item) -> Status {
      names.emplace_back(item.text("n"));
      return Ok{};
    });
    must(stream.feed(list.substr(0, cut)));
    must(stream.feed(list.substr(cut)));
    EXPECT_THAT(names, ElementsAre("a}\"[\\", "b"));
    EXPECT_EQ(stream.envelope(), R"({"metadata":{"v":"7","more":{}},"items":[]})");
  }
}

TEST(BoundedWait, OneUsersHangHoldsUpNoOther) {
  std::promise<void> release;
  const auto hang = [released = release.get_future().share()]() -> std::optional<int> {
    released.wait();
    return 1;
  };
  const auto answer = [] { return std::optional(2); };
  EXPECT_FALSE(within_a_second<int>(1000, hang));
  EXPECT_FALSE(within_a_second<int>(1000, answer));
  EXPECT_EQ(within_a_second<int>(1001, answer), 2);
  release.set_value();
}

}  // namespace
}  // namespace cuwarden::test

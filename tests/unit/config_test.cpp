#include <fstream>

#include "base/file.h"
#include "base/text.h"
#include "policy/agent_config.h"
#include "support.h"

namespace cuwarden::test {
namespace {

using namespace std::chrono_literals;

Result<AgentConfig> config_of(const std::string& text) {
  const TemporaryFolder folder;
  std::ofstream(folder / "agent.yaml") << text;
  return read_agent_config(folder / "agent.yaml");
}

// With every key that it only shows put to use.
std::string full_example() {
  const std::string text = must(read_file(FIXTURES "../../packaging/agent.yaml", 1 << 20));
  std::string active;
  for (const std::string_view line : split(text, "\n")) {
    const bool is_prose = line == "#" || (line.starts_with("# ") && !line.starts_with("#  "));
    active.append(line.substr(line.starts_with('#') && !is_prose ? 1 : 0)).append("\n");
  }
  return active;
}

TEST(Config, TheExampleReadsTheSameWithABomAndCrlf) {
  const std::string clean = full_example();
  for (const std::string& text : {clean, "\xEF\xBB\xBF" + clean, replaced(clean, "\n", "\r\n"),
                                  replaced(clean, "\n", "\r")}) {
    const AgentConfig config = must(config_of(text));
    EXPECT_EQ(config.baselines, "/etc/cuwarden/baselines");
    EXPECT_THAT(config.trust, ElementsAre("/etc/cuwarden/trust.pem"));
    EXPECT_THAT(config.workloads.enforced, ElementsAre("inference"));
    ASSERT_EQ(config.workloads.rules.size(), 5);
    EXPECT_THAT(config.workloads.all_shared(), ElementsAre("course-tools", "deny", "stock"));
    EXPECT_THAT(config.workloads.rules[1].users, ElementsAre("root", "20??"));
    EXPECT_EQ(config.workloads.rules[2].kill_undeclared, true);
    const KubernetesSettings kubernetes = must(config.workloads.kubernetes);
    EXPECT_EQ(kubernetes.pod_wait, 3s);
    EXPECT_THAT(must(kubernetes.claims).at(1).workloads, ElementsAre("train-*"));
  }
}

TEST(Config, AFaultIsRefusedWithItsLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"# a\nbaselnes: /b\n", "line 2: unknown key \"baselnes\"; did you mean \"baselines\"?"},
      {"\xEF\xBB\xBF# a\r\n\r\nenforse: true\r\n", "line 3: unknown key \"enforse\""},
      {"rules:\n  - user: a\n    worklod: b\n", "line 3: unknown key \"worklod\""},
      {"kubernetes:\n  claims:\n    - namespace: a\n", "line 3: unknown key \"namespace\""},
      {"enforce: true\nenforce: false\n", "line 2: enforce is repeated"},
      {"state: /a\nenforce: ture\n", "line 2: enforce takes true or false"},
      {"state:\nenforce: true\n", "line 1: state takes a text, not nothing"},
      {"ring_buffer: 512MB\n", "line 1: ring_buffer takes a size"},
      {"events_format: cef\n", "line 1: events_format takes cuwarden or ocsf, not \"cef\""},
      {"events_level: finding\n", "line 1: events_level takes all, first or findings, not"},
      {"events_level: [first]\n", "line 1: events_level takes a text"},
      {"ring_buffer: 3MiB\n", "line 1: ring_buffer must be a power of two"},
      {"rules:\n  - workload: a\n", "line 2: a rule needs an image"},
      {"rules:\n  - user: a\n", "line 2: a rule needs to set"},
      {"rules:\n  - image: a\n    node_software: true\n", "line 3: node_software needs a unit"},
      {"rules:\n  - unit: a.*\n    node_software: true\n    enforce: true\n", "is never killed"},
      {"slurm:\n  claims:\n    - accounts: a\n", "line 3: an item of claims needs workloads"},
      {"rules:\n  - partition: a,b\n    workload: a\n", "line 2: write several names as a list"},
      {"rules:\n  - user: []\n    workload: a\n", "line 2: user is empty"},
      {"rules:\n  - cgroup: /sys/fs/cgroup/a\n    workload: a\n", "line 2: write a rule's cgroup"},
      {"rules:\n  - unit: sshd\n    workload: a\n", "line 2: write the unit's full name"},
      {"default_workload: a b\n", "line 1: \"a b\" cannot name a workload"},
      {"kubernetes:\n  server: http://a\n", "line 2: the server's address must start with https"},
      {"state: /a\n---\nenforce: true\n", "line 3: a second document"},
      {"state: /a\ntrust: [a\n", "not YAML"},
      {"rules:\n\t- user: a\n", "line 2 is indented with a tab"},
      {"state:\u00a0/a\nenforce: true\n", "line 1 has a no-break space"},
      {"state=/a\n", "line 1: expected lines of \"key: value\""}};
  for (const auto& [text, words] : cases) EXPECT_THAT(error_of(config_of(text)), HasSubstr(words));
}

TEST(Config, OneWorkloadToEnforceIsAListOfOne) {
  for (const std::string name : {"train", "test", "serve", "tune", "t*"})
    EXPECT_THAT(must(config_of("enforce: " + name)).workloads.enforced, ElementsAre(name));
  EXPECT_TRUE(must(config_of("enforce: yes")).workloads.enforce_all);
}

TEST(Config, AnEmptyListOfClaimsAllowsNone) {
  const auto claims_of = [](const std::string& text) {
    return must(must(config_of(text)).workloads.kubernetes).claims;
  };
  EXPECT_FALSE(claims_of("kubernetes:\n"));
  EXPECT_THAT(must(claims_of("kubernetes:\n  claims: []\n")), IsEmpty());
}

TEST(Config, RelativePathsStartAtTheFile) {
  const TemporaryFolder folder;
  std::ofstream(folder / "agent.yaml") << "trust: key.pem\nevents: '-'\n";
  const AgentConfig config = must(read_agent_config(folder / "agent.yaml"));
  EXPECT_THAT(config.trust, ElementsAre(folder / "key.pem"));
  EXPECT_EQ(config.events, "-");
}

}  // namespace
}  // namespace cuwarden::test

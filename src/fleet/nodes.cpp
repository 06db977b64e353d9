#include "fleet/nodes.h"

#include <map>
#include <set>

#include "base/text.h"
#include "explain/wording.h"

namespace cuwarden {
namespace {

using Release = std::pair<std::string, std::string>;  // With its workload.

Release release_of(const UsedBaseline& baseline) {
  return {baseline.workload, baseline.release};
}

std::string describe(const UsedBaseline& baseline) {
  return (baseline.is_deny_list ? "the deny list " : "the baseline ") + baseline.workload +
         (baseline.release.empty() ? "" : " (" + baseline.release + ")");
}

// Empty if the agent applies that very file.
std::string lack_of(const UsedBaseline& wanted, const AgentStatus& status) {
  const UsedBaseline* other = nullptr;
  for (const UsedBaseline& used : status.baselines) {
    if (used.digest == wanted.digest) {
      return !wanted.is_deny_list || used.is_shared
                 ? ""
                 : fmt::format("it has {}, but not under `shared`", describe(wanted));
    }
    if (release_of(used) == release_of(wanted)) other = &used;
  }
  if (other == nullptr) return "it lacks " + describe(wanted);
  return other->serial == wanted.serial
             ? fmt::format("it has another file as {}", describe(wanted))
             : fmt::format("it has serial {} of {}, not {}", other->serial, describe(wanted),
                           wanted.serial);
}

// The latest edition of each release that a node in touch has.
std::map<Release, UsedBaseline> latest_editions(const std::vector<FleetNode>& nodes) {
  std::set<const AgentStatus*> seen = {nullptr};
  std::map<Release, UsedBaseline> latest;
  for (const FleetNode& node : nodes) {
    const bool is_in_touch =
        node.condition != NodeCondition::kSilent && node.condition != NodeCondition::kRetired;
    if (!is_in_touch || !seen.insert(node.status.get()).second) continue;
    for (const UsedBaseline& used : node.status->baselines) {
      UsedBaseline& known = latest.try_emplace(release_of(used), used).first->second;
      if (used.serial > known.serial) known = used;
    }
  }
  return latest;
}

std::vector<std::string> arrears_of(const AgentStatus* status, const NodeDemands& demands,
                                    const std::map<Release, UsedBaseline>& latest) {
  if (status == nullptr) return {"its agent does not say which baselines it has"};
  std::vector<std::string> arrears;
  arrears.reserve(demands.baselines.size());
  for (const UsedBaseline& wanted : demands.baselines) arrears.push_back(lack_of(wanted, *status));
  if (demands.baselines.empty()) {
    std::map<Release, uint64_t> serials;
    for (const UsedBaseline& used : status->baselines) serials[release_of(used)] = used.serial;
    // Nodes may differ in their workloads, but a deny list is for all of them.
    for (const auto& [release, wanted] : latest) {
      const auto own = serials.find(release);
      if (wanted.is_deny_list || (own != serials.end() && own->second < wanted.serial))
        arrears.push_back(lack_of(wanted, *status));
    }
  }
  std::erase(arrears, "");
  if (status->baseline_faults != 0 && (demands.baselines.empty() || !arrears.empty())) {
    arrears.push_back(
        counted(status->baseline_faults, "baseline") +
        " refused, as without a signature, expired or missing; `cuwarden doctor` there says why");
  }
  return arrears;
}

void note(FleetNode& node, NodeCondition condition, std::string problem) {
  node.condition = std::min(node.condition, condition);
  node.problems.push_back(std::move(problem));
}

// It stays listed, as anybody with a node's login can take a name.
void note_replaced(std::vector<FleetNode>& nodes) {
  std::map<std::string_view, Time> last_heard;
  for (const FleetNode& node : nodes) {
    if (node.condition <= NodeCondition::kWell)
      last_heard[node.name] = std::max(last_heard[node.name], node.last_seen);
  }
  for (FleetNode& node : nodes) {
    if (node.is_absent() && last_heard[node.name] > node.last_seen)
      node.problems.emplace_back(
          "another state folder has this name; if it is the new one, retire the name");
  }
}

}  // namespace

Result<std::vector<FleetNode>> read_nodes(Postgres& postgres, const NodeDemands& demands) {
  std::map<std::string, std::shared_ptr<const AgentStatus>> statuses;
  std::vector<FleetNode> nodes;
  // Each status comes once, with the first node that has it.
  TRY(postgres.for_each_of_many(
      R"(SELECT name, last_seen, n.status, CASE WHEN row_number() OVER same = 1 THEN
           (SELECT status FROM cuwarden.statuses WHERE hash = n.status) END,
         retired_at IS NOT NULL, has_agent, last_seen < now() - $1 * interval '1 ms', blindness,
         (SELECT max(alert) FROM cuwarden.node_alerts own JOIN cuwarden.alerts a ON a.id = alert
          WHERE node = n.id AND is_blind_spot AND received_at > last_closed_at)
       FROM cuwarden.nodes n WINDOW same AS (PARTITION BY n.status ORDER BY id) ORDER BY n.status, id)",
      {demands.silent_after.count()}, [&](PgRow row) {
        FleetNode& node = nodes.emplace_back(FleetNode{row.text(), row.time()});
        auto& status = statuses[row.text()];
        if (const Bytes text = row.view(); !text.empty()) {
          if (auto decoded = decode_status(text))
            status = std::make_shared<AgentStatus>(std::move(*decoded));
        }
        node.status = status;
        const bool is_retired = row.flag();
        const bool has_agent = row.flag();
        const bool is_silent = row.flag();
        const std::string blindness = row.text();
        const uint64_t gap = row.number();
        if (is_retired || !has_agent)
          node.condition = is_retired ? NodeCondition::kRetired : NodeCondition::kRunsOnly;
        if (is_retired) return;
        if (has_agent && is_silent)
          note(node, NodeCondition::kSilent, "no heartbeat since " + clock_text(node.last_seen));
        if (!blindness.empty()) note(node, NodeCondition::kBlind, blindness);
        if (!has_agent) return;
        if (status && status->drivers == 0)
          note(node, NodeCondition::kBlind, "its agent has found no NVIDIA driver");
        if (gap != 0)
          note(node, NodeCondition::kBlind, fmt::format("code went unchecked, see alert {}", gap));
      }));
  const auto latest = latest_editions(nodes);
  std::map<const AgentStatus*, std::vector<std::string>> arrears;
  for (FleetNode& node : nodes) {
    const bool is_without_agent = node.condition == NodeCondition::kBlind && !node.status;
    if (node.condition > NodeCondition::kWell || is_without_agent) continue;
    const auto [entry, is_new] = arrears.try_emplace(node.status.get());
    if (is_new) entry->second = arrears_of(node.status.get(), demands, latest);
    for (const std::string& problem : entry->second) note(node, NodeCondition::kBehind, problem);
  }
  note_replaced(nodes);
  std::ranges::sort(nodes, {}, [](const FleetNode& node) {
    return std::tie(node.condition, node.name, node.last_seen);
  });
  return nodes;
}

Error no_such_node(const Postgres& postgres, const std::string& name) {
  return fail("{} has no node \"{}\"; `cuwarden fleet nodes --all` lists them", postgres.place(),
              name);
}

Result<std::vector<std::string>> warnings_about_nodes(Postgres& postgres) {
  std::vector<FleetNode> nodes = TRY(read_nodes(postgres));
  std::erase_if(nodes,
                [](const FleetNode& node) { return node.condition == NodeCondition::kRetired; });
  if (nodes.empty())
    return std::vector<std::string>{"no node reports to this database; see `cuwarden fleet send`"};
  const auto absent = std::ranges::count_if(nodes, &FleetNode::is_absent);
  if (absent == 0) return std::vector<std::string>();
  return std::vector{fmt::format(
      "this may lack what happened on {} of {}, silent or blind; see `cuwarden fleet nodes`",
      absent, counted(nodes.size(), "node"))};
}

}  // namespace cuwarden

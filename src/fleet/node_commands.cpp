#include "fleet/node_commands.h"

#include "base/tell.h"
#include "base/units.h"
#include "baseline/editions.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/table.h"
#include "explain/wording.h"
#include "fleet/nodes.h"
#include "fleet/schema.h"

namespace cuwarden {
namespace {

Result<NodeDemands> demands_of(const FleetNodesOptions& options) {
  NodeDemands demands;
  if (!options.silent_after.empty()) {
    const auto age = parse_duration(options.silent_after);
    if (!age || *age > std::chrono::years(10))
      return fail("--silent-after: \"{}\" is not an age such as 90s, 10m or 2h",
                  options.silent_after);
    demands.silent_after = *age;
  }
  for (const std::string& path : options.baselines) {
    const SharedBaseline file = TRY(open_signed(path, {}));
    const BaselineHeader& header = file->header();
    demands.baselines.push_back({file->digest(), header.workload, header.release,
                                 header.serial.value_or(0), header.is_deny_list()});
  }
  return demands;
}

std::string json_of(const FleetNode& node) {
  JsonLine line;
  line.field("type", "node").field("name", node.name).field("condition", name_of(node.condition));
  line.field("last_seen", time_text(node.last_seen)).values("problems", node.problems);
  if (node.status) write_status(line, *node.status);
  return line.finish();
}

std::string table_of(const std::vector<FleetNode>& nodes) {
  std::vector<std::vector<std::string>> rows = {
      {"NODE", "CONDITION", "LAST SEEN", "VERSION", "BASELINES", "WHY"}};
  for (const FleetNode& node : nodes) {
    rows.push_back({node.name, std::string(name_of(node.condition)), clock_text(node.last_seen),
                    node.status ? shorten(node.status->version, 32) : "",
                    node.status ? std::to_string(node.status->baselines.size()) : "",
                    shorten(join(node.problems, "; "), 400)});
  }
  return table_text(rows);
}

}  // namespace

Result<int> list_nodes(const FleetNodesOptions& options) {
  const NodeDemands demands = TRY(demands_of(options));
  Postgres postgres = TRY(open_fleet_to_read(options.database));
  std::vector<FleetNode> nodes = TRY(read_nodes(postgres, demands));
  std::vector<std::string> counts;
  for (size_t i = 0; i < kNodeConditionNames.size(); ++i) {
    const auto count =
        std::ranges::count(nodes, static_cast<NodeCondition>(i), &FleetNode::condition);
    if (count != 0) counts.push_back(fmt::format("{} {}", count, kNodeConditionNames.at(i)));
  }
  const bool has_agent = !nodes.empty() && nodes.front().condition <= NodeCondition::kWell;
  const bool is_well = has_agent && !nodes.front().needs_attention();
  std::string summary = fmt::format("{} in {}{}{}", counted(nodes.size(), "node"), postgres.place(),
                                    counts.empty() ? "" : ": ", join(counts, ", "));
  if (!has_agent) summary += "; no agent reports there";
  if (is_well && !options.baselines.empty())
    summary += "; every agent applies " + join(options.baselines, " and ");

  if (!options.all)
    std::erase_if(nodes, [](const FleetNode& node) { return !node.needs_attention(); });
  if (options.json) {
    for (const FleetNode& node : nodes) TRY(print(json_of(node)));
  } else if (!nodes.empty()) {
    TRY(print(table_of(nodes)));
  }
  tell(summary);
  return is_well ? kExitClean : kExitFindings;
}

Result<int> retire_nodes(const FleetRetireOptions& options) {
  Postgres postgres = TRY(open_fleet(options.database));
  std::optional<std::string> missing;
  const Status done = postgres.for_each(
      "SELECT name FROM cuwarden.responder_retire($1) AS name WHERE name IS NOT NULL",
      {PgValue::array(options.nodes)}, [&](PgRow row) { missing = row.text(); });
  if (!done) return with_role(done.error(), Role::kResponder);
  if (missing) return no_such_node(postgres, *missing);
  tell(fmt::format("retired {}; one that still sends is back at its next heartbeat",
                   counted(options.nodes.size(), "node")));
  return kExitClean;
}

}  // namespace cuwarden

// The arguments of the commands that read alerts and inventories, and of a fleet's others.

#include "cli/argument_tools.h"
#include "cli/commands.h"
#include "cli/fleet_commands.h"

namespace cuwarden {
namespace {

void add_location(CLI::App& command, Location& location, bool is_fleet) {
  location.is_fleet = is_fleet;
  if (is_fleet) return add_database(command, location.database);
  add_state_folder(command, location.state);
}

void add_filter(CLI::App& command, AlertFilter& filter, bool is_fleet) {
  command.add_option("--workload", filter.workload, "Only this workload's alerts")
      ->type_name("NAME");
  command.add_option("--kind", filter.kind, "Only this verdict, or this kind of gap")
      ->type_name("NAME");
  command.add_option("--severity", filter.severity, "At least low, medium, high or critical")
      ->type_name("NAME");
  command
      .add_option("--since", filter.since,
                  "With findings since a date, or an age as 30m, 12h or 7d")
      ->type_name("WHEN");
  command.add_option("--digest", filter.digest, "With a module whose digest starts so")
      ->type_name("HEX");
  command
      .add_option("--fingerprint", filter.fingerprint, "With this fingerprint, as an event has it")
      ->type_name("HEX");
  if (is_fleet)
    command.add_option("--node", filter.node, "With a finding on this node")->type_name("NAME");
}

void add_alerts(CLI::App& app, Invocation& action, bool is_fleet) {
  CLI::App& command = *app.add_subcommand("alerts", "List alerts, or acknowledge them");
  auto options = std::make_shared<AlertsOptions>();
  add_location(command, options->location, is_fleet);
  add_filter(command, options->filter, is_fleet);
  command.add_flag("--all", options->all, "List acknowledged alerts too");
  command.add_flag("--json", options->json, "Write JSON Lines, one for each alert");

  CLI::App& ack = *command.add_subcommand("ack", "Close alerts, until they get another finding");
  ack.alias("acknowledge");
  auto closing = std::make_shared<AcknowledgeOptions>();
  ack.add_option("ALERT", closing->alerts, "Their numbers")->required();
  ack.add_option("--note", closing->note, "What was found out");
  ack.add_option("--by", closing->by, "Who looked; by default, the user's login name");
  ack.add_flag("--undo", closing->undo, "Open them again");
  add_location(ack, closing->location, is_fleet);
  command.callback([&action, &ack, options, closing] {
    if (!closing->location.state && closing->location.database.empty())
      closing->location = options->location;
    action = [=, acknowledges = ack.parsed()] {
      return acknowledges ? acknowledge_alerts(*closing) : list_alerts(*options);
    };
  });
}

void add_inventory(CLI::App& app, Invocation& action, bool is_fleet) {
  CLI::App& command = *app.add_subcommand(
      "inventory", is_fleet ? "Show who has loaded which modules, on any node"
                            : "Show who has loaded which modules on this machine");
  auto& options = bind(command, action, inventory);
  add_location(command, options.location, is_fleet);
  command
      .add_option("--digest", options.digest,
                  "List the owners of the module whose digest starts so, in place of a summary")
      ->type_name("HEX");
  command
      .add_option("--since", options.since,
                  "What still runs, or was loaded since a date or an age as 30m, 12h or 7d")
      ->type_name("WHEN");
  command
      .add_option("--owner", options.owner,
                  "Only owners whose name has this, such as a container image")
      ->type_name("TEXT");
  command.add_flag("--json", options.json, "Write JSON Lines, one for each owner");
}

void add_explain(CLI::App& app, Invocation& action, bool is_fleet) {
  CLI::App& command = *app.add_subcommand(
      "explain", "Give a finding's likely cause, the evidence, and what to run next");
  auto& options = bind(command, action, explain);
  command.add_option("WHAT", options.target, "An alert's number, a digest or its start, or a file")
      ->required();
  add_location(command, options.location, is_fleet);
  add_repeatable(command, "--baseline", options.baselines,
                 "A baseline to look in; a file is checked against it");
  add_repeatable(command, "--original", options.originals,
                 "A file with the baseline's module, to find the changed bytes");
  command.add_flag("--all", options.all,
                   "Explain every module, not just the three that matter most");
  command.add_flag("--json", options.json, "Write JSON Lines");
}

void add_report(CLI::App& app, Invocation& action, bool is_fleet) {
  CLI::App& command =
      *app.add_subcommand("report", is_fleet ? "Write the coverage and the alerts as one HTML page"
                                             : "Write the alerts as one HTML page");
  auto& options = bind(command, action, report);
  command.add_option("-o,--output", options.output, "The page; by default, standard output")
      ->type_name("FILE");
  add_location(command, options.location, is_fleet);
  add_filter(command, options.filter, is_fleet);
  add_repeatable(command, "--baseline", options.baselines, "Another baseline to look in");
}

void add_readers(CLI::App& app, Invocation& action, bool is_fleet) {
  add_alerts(app, action, is_fleet);
  add_inventory(app, action, is_fleet);
  add_explain(app, action, is_fleet);
  add_report(app, action, is_fleet);
}

// Like `bind`, for an entry that only cuwarden-fleet has.
template <auto kEntry, class Options>
Options& bind_to_fleet(CLI::App& command, Invocation& action) {
  Options& options = bind(
      command, action, +[](const Options& given) { return (fleet_commands()->*kEntry)(given); });
  add_database(command, options.database);
  return options;
}

void add_fleet_init(CLI::App& fleet, Invocation& action) {
  CLI::App& command = *fleet.add_subcommand("init", "Make or migrate the schema, and the roles");
  auto& options = bind_to_fleet<&FleetCommands::init, FleetInitOptions>(command, action);
  command
      .add_option("--keep-days", options.keep_days,
                  "How long `prune` keeps a record after it was last seen; 90 at first")
      ->check(CLI::Range(1, 36500));
  add_size(command.add_option("--evidence-quota", options.evidence_quota,
                              "The room for flagged modules and their baselines; 10G at first"));
}

void add_fleet_send(CLI::App& fleet, Invocation& action) {
  CLI::App& command =
      *fleet.add_subcommand("send", "Send this node's alerts, evidence, inventory and heartbeat");
  auto& options = bind_to_fleet<&FleetCommands::send, FleetSendOptions>(command, action);
  add_state_folder(command, options.state);
  command
      .add_option_function<std::string>(
          "--node", [&options](const std::string& name) { options.node = name; },
          "Its name; by default $NODE_NAME, or else the host's")
      ->type_name("NAME");
  command.add_flag("--once", options.once, "Send what there is, and end");
  command.add_flag("--no-evidence", options.no_evidence, "Send no module and no baseline");
  command.add_flag("--command-lines", options.command_lines,
                   "Send command lines too, which can hold secrets");
}

void add_fleet_nodes(CLI::App& fleet, Invocation& action) {
  CLI::App& command =
      *fleet.add_subcommand("nodes", "Show which nodes are silent, blind, or behind on a baseline");
  auto& options = bind_to_fleet<&FleetCommands::nodes, FleetNodesOptions>(command, action);
  add_repeatable(command, "--baseline", options.baselines, "A baseline that every node must use");
  command
      .add_option("--silent-after", options.silent_after,
                  "The longest time without a heartbeat; 3m by default")
      ->type_name("AGE");
  command.add_flag("--all", options.all, "List the nodes that are well too");
  command.add_flag("--json", options.json, "Write JSON Lines, one for each node");

  CLI::App& retire = *fleet.add_subcommand("retire", "Stop expecting nodes that are gone");
  auto& retired = bind_to_fleet<&FleetCommands::retire, FleetRetireOptions>(retire, action);
  retire.add_option("NODE", retired.nodes, "Their names")->required();
}

}  // namespace

void add_reading_commands(CLI::App& app, Invocation& action) {
  add_readers(app, action, false);
}

CLI::App& add_fleet(CLI::App& app, Invocation& action) {
  CLI::App& fleet = *app.add_subcommand("fleet", "Work with all nodes at once, through PostgreSQL");
  fleet.require_subcommand(0, 1);
  fleet.footer("Its options, --database among them, follow the command.");
  add_fleet_init(fleet, action);
  add_fleet_send(fleet, action);
  add_readers(fleet, action, true);
  add_fleet_nodes(fleet, action);
  bind_to_fleet<&FleetCommands::prune, FleetPruneOptions>(
      *fleet.add_subcommand("prune", "Delete what is older than the fleet's retention"), action);
  return fleet;
}

}  // namespace cuwarden

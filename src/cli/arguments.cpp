#include "cli/arguments.h"

#include "agent/handover.h"
#include "cli/alert_target.h"
#include "cli/argument_tools.h"
#include "cli/commands.h"
#include "cli/fleet_commands.h"
#include "cli/manuals.h"
#include "cli/output.h"

namespace cuwarden {
namespace {

void add_inspect(CLI::App& app, Invocation& action) {
  CLI::App& command =
      *app.add_subcommand("inspect", "List the GPU code in a file, with its digests");
  auto& options = bind(command, action, inspect);
  command.add_option("FILE", options.file, "A fatbin, a cubin, PTX, a program or a library")
      ->required();
  command.add_flag("--kernels", options.kernels, "List each image's kernels too");
  command.add_flag("--json", options.json, "Write JSON Lines, one for each module");
}

void add_labels(CLI::App& command, Labels& labels) {
  command.add_option("--release", labels.release, "A name for this release")->type_name("NAME");
  command.add_option("--serial", labels.serial, "A number that grows with each edition")
      ->type_name("N");
  command
      .add_option("--expires", labels.expires,
                  "The last day on which --trust accepts it, or \"never\"")
      ->type_name("DATE");
}

void add_output(CLI::App& command, Destination& destination) {
  command.add_option("-o,--output", destination.output, "The baseline to write")
      ->type_name("FILE")
      ->required();
  add_labels(command, destination.labels);
}

void add_destination(CLI::App& command, Destination& destination) {
  command.add_option("--workload", destination.workload, "The workload's name")
      ->type_name("NAME")
      ->required();
  add_output(command, destination);
  command.add_flag("--append", destination.append, "Add to the baseline instead of replacing it");
}

void add_reference(CLI::App& command, Reference& reference) {
  add_repeatable(command, "--baseline", reference.baselines, "A baseline to check against")
      ->required();
  add_repeatable(command, "--trust", reference.trusted_keys,
                 "Refuse baselines that have expired, or that no such public key has signed");
}

void add_inputs(CLI::App& command, Inputs& inputs) {
  command
      .add_option("PATH", inputs.paths,
                  "Files, folders, packages, container images, docker://REFERENCE, or - for an "
                  "archive on standard input")
      ->required();
  add_repeatable(command, "--exclude", inputs.excludes, "Leave out the paths that match")
      ->type_name("PATTERN");
  command.add_flag("--follow-links", inputs.follow_links, "Follow links that lead out of a folder");
  command.add_option("-j,--jobs", inputs.jobs, "How many threads to use")
      ->check(CLI::Range(1, 256));
}

void add_state(CLI::App& command, StateOptions& state) {
  add_state_folder(command, state.folder);
  StoreLimits& limits = state.limits;
  command
      .add_option_function<int>(
          "--keep-days", [&limits](int days) { limits.retention = std::chrono::days(days); },
          "How long an alert is kept after its last finding; 90 by default")
      ->check(CLI::Range(1, 36500));
  command
      .add_option("--max-alerts", limits.max_alerts, "How many alerts are kept; 2000 by default")
      ->check(CLI::Range(1, 1000000));
  add_size(command.add_option("--evidence-quota", limits.evidence_bytes,
                              "The room for flagged modules, as in 200M; 1G by default"));
}

void add_learn(CLI::App& app, Invocation& action,
               const std::vector<std::string>& workload_command) {
  CLI::App& command =
      *app.add_subcommand("learn", "Run a command, and record what it loads as a baseline");
  command.footer("The command follows the options, after --.");
  auto& options = bind(command, action, learn);
  options.command = workload_command;
  add_destination(command, options.destination);
}

void add_run(CLI::App& app, Invocation& action, const std::vector<std::string>& workload_command) {
  CLI::App& command =
      *app.add_subcommand("run", "Run a command, and check what it loads against a baseline");
  command.footer("The command follows the options, after --.");
  auto& options = bind(command, action, run);
  options.command = workload_command;
  add_reference(command, options.reference);
  command.add_flag("--enforce", options.enforce, "Refuse each load that is a finding");
  command.add_option("--events", options.events, "Append one line of JSON for each module loaded")
      ->type_name("FILE");
  command
      .add_option("--error-exitcode", options.error_exitcode,
                  "Exit with this status, in place of 0, if there were findings")
      ->check(CLI::Range(0, 255));
  add_state(command, options.state);
}

void add_agent_options(CLI::App& command, AgentOptions& options) {
  command.add_option("--config", options.config, "A YAML file of settings and rules")
      ->type_name("FILE");
  command.add_option("--baselines", options.baselines, "The folder of baselines")->type_name("DIR");
  add_repeatable(command, "--trust", options.trusted_keys, "A public key that signs baselines");
  command.add_flag("--allow-unsigned", options.allow_unsigned, "Use baselines without signatures");
  command.add_option("--events", options.events, "Append JSON Lines here; - is standard output")
      ->type_name("FILE");
  add_state_folder(command, options.state);
  command
      .add_option("--default-workload", options.default_workload,
                  "The workload of whatever declares none")
      ->type_name("NAME");
  command.add_flag("--enforce", options.enforce, "Kill a process after a finding");
  command.add_option("--cgroup", options.cgroup, "Watch only this cgroup and those below it")
      ->type_name("DIR");
  add_repeatable(command, "--driver", options.drivers, "A libcuda to probe, besides those found");
  command
      .add_option("--listen", options.listen,
                  "Where to serve metrics and health, or \"off\"; 127.0.0.1:9417 by default")
      ->type_name("ADDRESS");
}

void add_agent(CLI::App& app, Invocation& action) {
  CLI::App& watching = *app.add_subcommand("agent", "Check what every process and container loads");
  watching.footer(
      "It needs no option. Without --config or --baselines, it reads /etc/cuwarden/agent.yaml if "
      "there is one.");
  auto& own = bind(watching, action, agent);
  add_agent_options(watching, own);
  watching.add_flag("--take-over", own.takes_over,
                    "Relieve, with no gap, the agent that has the same state folder and cgroup");
  watching.add_flag(std::string(kMustTakeOver), own.must_take_over)->group("");
  CLI::App& checking = *app.add_subcommand("doctor", "Check that the agent can work here");
  checking.footer("It takes the agent's options, and finds the same settings.");
  auto& checked = bind(checking, action, doctor);
  add_agent_options(checking, checked);
  checking.add_flag("--here", checked.checks_here,
                    "Check with this shell's rights, and not under those of cuwarden.service");
}

void add_clean_checkpoint(CLI::App& app, Invocation& action) {
  CLI::App& command = *app.add_subcommand(
      "clean-checkpoint", "Make a checkpoint of CRIU's safe to restore without an agent");
  auto& options = bind(command, action, clean_checkpoint);
  command.add_option("FOLDER", options.folder, "The folder of CRIU's images")->required();
  command.add_option("--root", options.root, "The root folder that the saved processes had")
      ->type_name("DIR");
  add_repeatable(command, "--driver", options.drivers, "Their libcuda, if it is not found");
}

void add_scan(CLI::App& app, Invocation& action) {
  CLI::App& command = *app.add_subcommand("scan", "Make a baseline from the GPU code in files");
  auto& options = bind(command, action, scan);
  add_inputs(command, options.inputs);
  add_destination(command, options.destination);
  command.add_flag("--no-generators", options.no_generators,
                   "Do not trust the operators that cuBLASLt, cuDNN and PyTorch build at run time");
  add_repeatable(command, "--without", options.without,
                 "Leave out the modules and generators that this baseline trusts");
  command
      .add_option("--previous", options.previous,
                  "The earlier release's baseline: review against it, and keep its revocations")
      ->type_name("FILE");
  command
      .add_option("--approvals", options.approvals,
                  "The baseline that holds the review's approvals; by default, the output")
      ->type_name("FILE");
  command.add_flag("--require-approval", options.require_approval,
                   "Exit with 1, and keep the old baseline, if new mining traits or altered files "
                   "are not approved");
}

void add_verify(CLI::App& app, Invocation& action) {
  CLI::App& command =
      *app.add_subcommand("verify", "Check the GPU code in files against a baseline");
  auto& options = bind(command, action, verify);
  add_inputs(command, options.inputs);
  add_reference(command, options.reference);
  command.add_flag("--json", options.json, "Write JSON Lines, one for each module");
  // Bound directly, an empty name would count as none, and no report would be written.
  command
      .add_option_function<std::string>(
          "--sarif", [&options](const std::string& path) { options.sarif = path; },
          "Write the findings as SARIF, for GitHub or GitLab; - is standard output")
      ->type_name("FILE");
  CLI::Option* events =
      add_repeatable(command, "--events", options.events,
                     "In place of files, judge the modules in an event log again");
  command.get_option("PATH")->required(false)->excludes(events);
  command
      .add_option("--workload", options.workload,
                  "Whose events; by default the baselines' workloads")
      ->type_name("NAME")
      ->needs(events);
  add_repeatable(command, "--previous", options.previous,
                 "A baseline that the events were recorded with")
      ->needs(events);
  add_state_folder(command, options.state);
  command.get_option("--state")->needs(events);
}

void add_baseline_diff(CLI::App& baseline, Invocation& action) {
  CLI::App& command = *baseline.add_subcommand("diff", "Compare two baselines, package by package");
  auto& options = bind(command, action, diff_baseline);
  command.add_option("OLD", options.before, "The earlier baseline")->required();
  command.add_option("NEW", options.after, "The later baseline")->required();
  command.add_flag("--kernels", options.kernels, "Name the kernels that are new, changed or gone");
  command.add_flag("--json", options.json, "Write JSON Lines");
  command.add_flag("--exit-code", options.exit_code, "Exit with 1 if they trust different modules");
}

void add_baseline_merge(CLI::App& baseline, Invocation& action) {
  CLI::App& command =
      *baseline.add_subcommand("merge", "Combine baselines, with all their revocations");
  auto& options = bind(command, action, merge_baselines);
  command.add_option("BASELINE", options.baselines, "The baselines")->required();
  command
      .add_option("--workload", options.destination.workload,
                  "The workload's name, if theirs differ")
      ->type_name("NAME");
  add_output(command, options.destination);
}

void add_review(CLI::App& command, ReviewOptions& options) {
  command.add_option("BASELINE", options.baseline, "The baseline to change")->required();
  command
      .add_option("MODULE", options.targets,
                  "Files with GPU code, digests as sha256:HEX, or alerts as alert:N or fleet:N")
      ->required();
  command.add_option("--reason", options.reason, "Why");
  command.add_option("--by", options.by, "Who decided; by default, the user's login name");
  command.add_flag("--undo", options.undo, "Withdraw the earlier decision on these modules");
  command
      .add_option("--workload", options.workload,
                  "The baseline's workload; with this, a baseline that is missing is made")
      ->type_name("NAME");
  add_state_folder(command, options.state);
  add_database(command, options.database);
  add_labels(command, options.labels);
}

void add_baseline_decisions(CLI::App& baseline, Invocation& action) {
  CLI::App& approve =
      *baseline.add_subcommand("approve", "Add modules, and record who did so and why");
  auto& approval = bind(approve, action, approve_modules);
  approval.is_approval = true;
  add_review(approve, approval);
  approve.add_option("--until", approval.until, "The last day on which it holds")
      ->type_name("DATE");
  approve.add_flag(
      "--generator", approval.generator,
      "Name libraries or Triton's package, and trust the code that they generate at run time");

  CLI::App& revoke =
      *baseline.add_subcommand("revoke", "Forbid modules, and rebuilt copies of them");
  auto& revocation = bind(revoke, action, revoke_modules);
  add_review(revoke, revocation);
}

void add_baseline_signing(CLI::App& baseline, Invocation& action) {
  CLI::App& generate = *baseline.add_subcommand("keygen", "Make an ECDSA P-256 key pair");
  auto& pair = bind(generate, action, keygen);
  generate.add_option("KEY,-o,--key", pair.key, "Where to write the private key")
      ->type_name("FILE")
      ->required();
  generate
      .add_option("--public-key", pair.public_key,
                  "Where to write the public key; by default, beside it as .pub")
      ->type_name("FILE");

  CLI::App& signing = *baseline.add_subcommand("sign", "Write BASELINE.sig");
  auto& signature = bind(signing, action, sign);
  signing.add_option("BASELINE", signature.baseline, "The baseline")->required();
  signing.add_option("--key", signature.key, "The private key, in PEM")
      ->type_name("FILE")
      ->required();

  CLI::App& checking =
      *baseline.add_subcommand("verify-signature", "Check BASELINE.sig and the expiry date");
  auto& check = bind(checking, action, verify_signature);
  checking.add_option("BASELINE", check.baseline, "The baseline")->required();
  add_repeatable(checking, "--trust,--key", check.trusted_keys, "A public key, in PEM")->required();
}

void add_baseline_show(CLI::App& baseline, Invocation& action) {
  CLI::App& command = *baseline.add_subcommand("show", "Say what a baseline holds");
  auto& options = bind(command, action, show_baseline);
  command.add_option("BASELINE", options.baseline, "The baseline")->required();
  command.add_flag("--modules", options.modules, "List every module, however many there are");
  command.add_flag("--kernels", options.kernels, "List every module with its kernels");
  command.add_flag("--json", options.json, "Write the baseline's records as JSON Lines");
}

// What follows "--" belongs to the workload, and must reach it untouched.
std::vector<std::string> take_workload_command(std::vector<std::string>& arguments) {
  if (arguments.empty() || !runs_a_workload(arguments.front())) return {};
  const auto separator = std::find(arguments.begin(), arguments.end(), "--");
  if (separator == arguments.end()) return {};
  std::vector<std::string> command(separator + 1, arguments.end());
  arguments.erase(separator, arguments.end());
  return command;
}

bool names_fleet_alert(const CLI::App& baseline) {
  return std::ranges::any_of(baseline.get_subcommands(), [](const CLI::App* command) {
    const CLI::Option* targets = command->get_option_no_throw("MODULE");
    return targets != nullptr && std::ranges::any_of(targets->results(), is_fleet_target);
  });
}

std::string name_of_deepest(const CLI::App& app) {
  std::string name = app.get_name();
  for (auto below = app.get_subcommands(); !below.empty();
       below = below.front()->get_subcommands()) {
    name += " " + below.front()->get_name();
  }
  return name;
}

Invocation printing(std::string text) {
  return [text = std::move(text)]() -> Result<int> {
    TRY(print(text));
    return kExitClean;
  };
}

void describe_commands(const CLI::App& app, const std::string& path,
                       std::vector<CommandHelp>& all) {
  CommandHelp help{path, app.get_description(), app.get_footer()};
  for (const CLI::Option* option : app.get_options()) {
    OptionHelp& entry = help.options.emplace_back(OptionHelp{.text = option->get_description()});
    for (const std::string& name : option->get_snames()) entry.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) entry.names.push_back("--" + name);
    if (entry.names.empty()) {
      entry.names.push_back(option->get_name());
    } else if (option->get_expected_max() != 0) {
      entry.value = option->get_type_name().substr(0, option->get_type_name().find(':'));
    }
  }
  const std::vector<const CLI::App*> below = app.get_subcommands({});
  for (const CLI::App* command : below) help.subcommands.push_back(command->get_name());
  all.push_back(std::move(help));
  for (const CLI::App* command : below) {
    describe_commands(*command, (path.empty() ? "" : path + " ") + command->get_name(), all);
  }
}

void add_generate(CLI::App& app, Invocation& action) {
  CLI::App& command =
      *app.add_subcommand("generate", "Write the man page, or a shell's completions");
  const auto choose = [&app, &action](const std::string& kind) {
    std::vector<CommandHelp> commands;
    describe_commands(app, "", commands);
    action = printing(make_manual(kind, commands));
  };
  command.add_option_function<std::string>("KIND", choose, "man, bash, zsh or fish")
      ->required()
      ->check(CLI::IsMember({"man", "bash", "zsh", "fish"}));
}

}  // namespace

Result<Invocation> parse_arguments(std::vector<std::string> arguments) {
  const bool needs_command = !arguments.empty() && runs_a_workload(arguments.front());
  const std::vector<std::string> workload_command = take_workload_command(arguments);
  Invocation action;
  CLI::App app("cuwarden checks the GPU code that programs load against a baseline.", "cuwarden");
  app.set_version_flag("--version", "cuwarden " CUWARDEN_VERSION);
  app.require_subcommand(0, 1);
  add_inspect(app, action);
  add_learn(app, action, workload_command);
  add_run(app, action, workload_command);
  add_agent(app, action);
  add_clean_checkpoint(app, action);
  add_scan(app, action);
  add_verify(app, action);
  add_reading_commands(app, action);
  const CLI::App& fleet = add_fleet(app, action);
  CLI::App& baseline = *app.add_subcommand("baseline", "Work with baselines");
  baseline.require_subcommand(0, 1);
  add_baseline_show(baseline, action);
  add_baseline_diff(baseline, action);
  add_baseline_merge(baseline, action);
  add_baseline_decisions(baseline, action);
  add_baseline_signing(baseline, action);
  add_generate(app, action);

  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    return printing(app.help());
  } catch (const CLI::CallForVersion& version) {
    return printing(std::string(version.what()) + "\n");
  } catch (const CLI::ParseError& error) {
    // A misspelt flag is more use to hear of than the required one that it leaves out.
    const std::vector<std::string> unexpected = app.remaining(true);
    return fail("{}; see `{} --help`",
                unexpected.empty() ? error.what()
                : needs_command && !unexpected.front().starts_with('-')
                    ? "\"" + unexpected.front() + "\" was not expected (the command goes after --)"
                    : "\"" + unexpected.front() + "\" was not expected",
                name_of_deepest(app));
  }
  if (!action) return fail("a command is missing; see `{} --help`", name_of_deepest(app));
  if (needs_command && workload_command.empty()) {
    return fail("the command to run is missing: end with `-- COMMAND...`");
  }
  if (fleet_commands() == nullptr && (fleet.parsed() || names_fleet_alert(baseline)))
    return Invocation([arguments]() -> Result<int> { return start_fleet_program(arguments); });
  return action;
}

}  // namespace cuwarden

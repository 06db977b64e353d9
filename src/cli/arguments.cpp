// The only file that uses CLI11, which is slow to compile.

#include "cli/arguments.h"

#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/output.h"

namespace cuwarden {
namespace {

using Action = std::function<Result<int>()>;

// Makes `command` choose `entry` as the action, and returns the options that it will get.
template <class Options>
Options& bind(CLI::App& command, Action& action, Result<int> (*entry)(const Options&)) {
  auto options = std::make_shared<Options>();
  command.callback([&action, entry, options] { action = [=] { return entry(*options); }; });
  return *options;
}

// Each use of the flag takes one value, so that it cannot swallow what follows.
CLI::Option* add_repeatable(CLI::App& command, const std::string& name,
                            std::vector<std::string>& values, const std::string& help) {
  return command.add_option(name, values, help + " (can be repeated)")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

void add_inspect(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("inspect", "List the GPU code in a file, with its digests");
  auto& options = bind(command, action, inspect);
  command.add_option("FILE", options.file, "A fatbin, a cubin, PTX, a program or a library")
      ->required();
  command.add_flag("--kernels", options.kernels, "List each image's kernels too");
  command.add_flag("--json", options.json, "Write JSON Lines, one for each module");
}

void add_learn(CLI::App& app, Action& action, const std::vector<std::string>& workload_command) {
  CLI::App& command =
      *app.add_subcommand("learn", "Run a command, and record what it loads as a baseline");
  command.footer("The command follows the options, after --.");
  auto& options = bind(command, action, learn);
  options.command = workload_command;
  command.add_option("--workload", options.workload, "The workload's name")
      ->type_name("NAME")
      ->required();
  command.add_option("-o,--output", options.output, "The baseline to write")
      ->type_name("FILE")
      ->required();
  command.add_flag("--append", options.append, "Add to the baseline instead of replacing it");
}

void add_run(CLI::App& app, Action& action, const std::vector<std::string>& workload_command) {
  CLI::App& command =
      *app.add_subcommand("run", "Run a command, and check what it loads against a baseline");
  command.footer("The command follows the options, after --.");
  auto& options = bind(command, action, run);
  options.command = workload_command;
  add_repeatable(command, "--baseline", options.baselines, "A baseline to check against")
      ->required();
  command.add_flag("--enforce", options.enforce, "Refuse each load that is a finding");
  command.add_option("--events", options.events, "Append one line of JSON for each module loaded")
      ->type_name("FILE");
  command
      .add_option("--error-exitcode", options.error_exitcode,
                  "Exit with this status, in place of 0, if there were findings")
      ->check(CLI::Range(0, 255));
}

void add_baseline_show(CLI::App& baseline, Action& action) {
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

std::string name_of_deepest(const CLI::App& app) {
  std::string name = app.get_name();
  for (auto below = app.get_subcommands(); !below.empty();
       below = below.front()->get_subcommands()) {
    name += " " + below.front()->get_name();
  }
  return name;
}

Action printing(std::string text) {
  return [text = std::move(text)]() -> Result<int> {
    TRY(print(text));
    return kExitClean;
  };
}

}  // namespace

Result<Action> parse_arguments(std::vector<std::string> arguments) {
  const bool needs_command = !arguments.empty() && runs_a_workload(arguments.front());
  const std::vector<std::string> workload_command = take_workload_command(arguments);
  Action action;
  CLI::App app("cuwarden checks the GPU code that programs load against a baseline.", "cuwarden");
  app.set_version_flag("--version", "cuwarden " CUWARDEN_VERSION);
  app.require_subcommand(0, 1);
  add_inspect(app, action);
  add_learn(app, action, workload_command);
  add_run(app, action, workload_command);
  CLI::App& baseline = *app.add_subcommand("baseline", "Work with baselines");
  baseline.require_subcommand(0, 1);
  add_baseline_show(baseline, action);

  std::reverse(arguments.begin(), arguments.end());
  try {
    app.parse(arguments);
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
  return action;
}

}  // namespace cuwarden

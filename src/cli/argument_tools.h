#pragma once

// For the files that define arguments. They alone use CLI11, which is slow to compile.

#include <CLI/CLI.hpp>
#include <optional>

#include "base/result.h"

namespace cuwarden {

using Invocation = std::function<Result<int>()>;

// Makes `command` choose `entry` as the action, and returns the options that it will get.
template <class Options>
Options& bind(CLI::App& command, Invocation& action, Result<int> (*entry)(const Options&)) {
  auto options = std::make_shared<Options>();
  command.callback([&action, entry, options] { action = [=] { return entry(*options); }; });
  return *options;
}

// Each use of the flag takes one value, so that it cannot swallow what follows.
inline CLI::Option* add_repeatable(CLI::App& command, const std::string& name,
                                   std::vector<std::string>& values, const std::string& help) {
  return command.add_option(name, values, help + " (can be repeated)")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

inline void add_state_folder(CLI::App& command, std::optional<std::string>& folder) {
  command
      .add_option(
          "--state", folder,
          "The folder of alerts; by default $CUWARDEN_STATE, /var/lib/cuwarden for root, or "
          "~/.local/state/cuwarden")
      ->type_name("DIR");
}

inline CLI::Option* add_size(CLI::Option* option) {
  return option->transform(CLI::AsSizeValue(false).description(""))
      ->check(CLI::Range(0.0, 1e15).description(""))
      ->type_name("SIZE");
}

inline void add_database(CLI::App& command, std::string& database) {
  command
      .add_option("--database", database,
                  "The fleet's database, as postgresql://USER@HOST/NAME; by default, what PGHOST "
                  "and libpq's other variables name")
      ->type_name("URL");
}

// alerts, inventory, explain and report.
void add_reading_commands(CLI::App& app, Invocation& action);
// Gives the command `fleet`.
CLI::App& add_fleet(CLI::App& app, Invocation& action);

}  // namespace cuwarden

#pragma once

// The man page and the completions are made from the parser, so they cannot fall behind it.

#include <string>
#include <vector>

namespace cuwarden {

struct OptionHelp {
  std::vector<std::string> names;  // With their dashes, or one without for a positional.
  std::string value;               // What it takes; empty for a flag.
  std::string text;
};

struct CommandHelp {
  std::string path;  // "baseline diff", or empty for the program itself.
  std::string text;
  std::string footer;
  std::vector<OptionHelp> options;
  std::vector<std::string> subcommands;
};

// `kind` is man, bash, zsh or fish. The program itself comes first, and a command before its own.
std::string make_manual(std::string_view kind, const std::vector<CommandHelp>& commands);

}  // namespace cuwarden

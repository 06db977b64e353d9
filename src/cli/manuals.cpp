#include "cli/manuals.h"

#include <fmt/core.h>

#include "base/text.h"

namespace cuwarden {
namespace {

constexpr std::string_view kManStart = R"(.TH CUWARDEN 1 "" "cuwarden )" CUWARDEN_VERSION R"("
.SH NAME
cuwarden \- check the GPU code that programs load against a baseline
.SH SYNOPSIS
.B cuwarden
.IR COMMAND " [" OPTION ...]
.SH DESCRIPTION
cuwarden hashes every CUDA module that a process or container loads, checks it against the
baseline of the declared workload, and flags what does not belong.
A flag is a reason to look, never a proof of malice.
.SH COMMANDS
)";

constexpr std::string_view kManEnd = R"(.SH EXIT STATUS
0 if all is clean, 1 for findings, and 2 for bad usage or a check that could not be completed.
.BR learn " and " run
pass on the status of their command, and use 125 for errors of their own.
.SH FILES
.TP
.I /etc/cuwarden/agent.yaml
The configuration of the service.
.TP
.I /var/lib/cuwarden
Alerts and their evidence.
.SH SEE ALSO
The manual, in
.IR share/doc/cuwarden .
)";

std::string roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char c : text) escaped += c == '-' ? "\\-" : c == '\\' ? "\\e" : std::string(1, c);
  return escaped;
}

std::string man_page(const std::vector<CommandHelp>& commands) {
  std::string page(kManStart);
  for (const CommandHelp& command : commands) {
    if (command.path.empty()) continue;
    page += fmt::format(".SS cuwarden {}\n{}. {}\n", roff(command.path), roff(command.text),
                        roff(command.footer));
    for (const OptionHelp& option : command.options) {
      if (option.names.back() == "--help") continue;
      page += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(join(option.names, ", ")),
                          roff(option.value), roff(option.text));
    }
  }
  return page.append(kManEnd);
}

std::string flags_of(const CommandHelp& command) {
  std::vector<std::string> flags;
  for (const OptionHelp& option : command.options) {
    for (const std::string& name : option.names) {
      if (name.starts_with('-')) flags.push_back(name);
    }
  }
  return join(flags, " ");
}

// Sets `flags` and `commands` by the words in `typed`, in both bash and zsh.
std::string shell_cases(const std::vector<CommandHelp>& commands) {
  std::string cases = "  case \"$typed \" in\n    *\" -- \"*) ;;\n";
  for (auto command = commands.rbegin(); command != commands.rend(); ++command) {
    cases += fmt::format("    {}*) flags='{}' commands='{}' ;;\n",
                         command->path.empty() ? "" : "\"" + command->path + " \"",
                         flags_of(*command), join(command->subcommands, " "));
  }
  return cases + "  esac\n";
}

std::string bash_completion(const std::vector<CommandHelp>& commands) {
  return R"sh(_cuwarden() {
  local typed="${COMP_WORDS[*]:1:COMP_CWORD-1}" word=${COMP_WORDS[COMP_CWORD]} flags= commands=
)sh" + shell_cases(commands) +
         R"sh(  [[ $word == -* ]] && commands=$flags
  mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$word")
}
complete -o default -F _cuwarden cuwarden
)sh";
}

std::string zsh_completion(const std::vector<CommandHelp>& commands) {
  return "#compdef cuwarden\n  local typed=\"${words[2,CURRENT-1]}\" flags= commands=\n" +
         shell_cases(commands) +
         R"sh(  [[ $PREFIX == -* ]] && commands=$flags
  if [[ -n $commands ]]; then compadd -- ${=commands}; else _files; fi
)sh";
}

std::string fish_completion(const std::vector<CommandHelp>& commands) {
  std::string script = R"sh(function __cuwarden_in
    string match -q -- "$argv[1]" (string join ' ' -- (commandline -opc)[2..] '')
end
)sh";
  for (const CommandHelp& command : commands) {
    const bool is_leaf = command.subcommands.empty();
    const std::string start =
        fmt::format("complete -c cuwarden -n '__cuwarden_in \"{}{}{}\"'", command.path,
                    command.path.empty() ? "" : " ", is_leaf ? "*" : "");
    if (!is_leaf) script += fmt::format("{} -f -a '{}'\n", start, join(command.subcommands, " "));
    for (const OptionHelp& option : command.options) {
      for (std::string_view name : option.names) {
        if (!consume(name, "-")) continue;
        const char kind = consume(name, "-") ? 'l' : 's';
        script +=
            fmt::format("{} -{} {}{}\n", start, kind, name, option.value.empty() ? "" : " -r");
      }
    }
  }
  return script;
}

}  // namespace

std::string make_manual(std::string_view kind, const std::vector<CommandHelp>& commands) {
  if (kind == "man") return man_page(commands);
  if (kind == "bash") return bash_completion(commands);
  return kind == "zsh" ? zsh_completion(commands) : fish_completion(commands);
}

}  // namespace cuwarden

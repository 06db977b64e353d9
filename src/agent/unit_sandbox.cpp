#include "agent/unit_sandbox.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/file.h"
#include "base/text.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

// These say how the service starts and ends, and not what it may do.
constexpr std::array<std::string_view, 8> kLifeSettings = {
    "Exec", "Type", "Restart", "Watchdog", "Timeout", "Notify", "Standard", "PIDFile"};

std::string text_of_unit() {
  // NOLINTNEXTLINE(cert-env33-c,bugprone-command-processor): the command is a constant
  FILE* const pipe = popen("systemctl cat cuwarden.service 2>/dev/null", "re");
  const std::unique_ptr<FILE, int (*)(FILE*)> output(pipe, pclose);
  const auto text = output ? read_all(fileno(output.get()), 1 << 20) : Error{};
  return text ? *text : "";
}

}  // namespace

std::vector<std::string> restrictions_of_service() {
  std::vector<std::string> settings;
  if (geteuid() != 0 || access("/run/systemd/system", F_OK) != 0) return settings;
  const std::string text = text_of_unit();
  bool is_in_service = false;
  std::string setting;
  for (const std::string_view line : split(text, "\n")) {
    const auto words = split(line, " \t\r");
    if (words.empty() || words[0].starts_with('#') || words[0].starts_with(';')) continue;
    setting += join(words, " ");
    if (setting.ends_with('\\')) {
      setting.back() = ' ';
      continue;
    }
    const std::string whole = std::exchange(setting, {});
    if (whole.starts_with('[')) is_in_service = whole == "[Service]";
    const size_t equals = whole.find('=');
    const auto is_this = [&](std::string_view start) { return whole.starts_with(start); };
    if (!is_in_service || equals == std::string::npos ||
        std::ranges::any_of(kLifeSettings, is_this))
      continue;
    settings.push_back(whole.substr(0, whole.find_first_of(" =")) + "=" +
                       join(split(std::string_view(whole).substr(equals + 1), " "), " "));
  }
  return settings;
}

Error run_self_under(const std::vector<std::string>& restrictions,
                     const std::vector<std::string>& arguments) {
  // The unit makes it with a command of its own, as nothing can under its restrictions.
  mkdir("/var/lib/cuwarden", 0700);
  std::vector<std::string> command = {"systemd-run", "--quiet", "--pipe", "--collect"};
  for (const std::string& setting : restrictions) command.push_back("--property=" + setting);
  command.push_back(TRY(read_link("/proc/self/exe")));
  command.insert(command.end(), arguments.begin(), arguments.end());
  execvp(command[0].c_str(), as_argument_list(command).data());
  return system_error("cannot run systemd-run; `cuwarden doctor --here` does without");
}

}  // namespace cuwarden

#include <unistd.h>

#include "base/file.h"
#include "cli/fleet_commands.h"
#include "platform/proc.h"

namespace cuwarden {

Error start_fleet_program(std::vector<std::string> arguments) {
  const auto own = read_link("/proc/self/exe");
  if (!own) return own.error();
  const std::string program = own->substr(0, own->rfind('/')) + "/cuwarden-fleet";
  arguments.insert(arguments.begin(), program);
  execv(program.c_str(), as_argument_list(arguments).data());
  return fail("this command needs the program {}, which cannot be started: {}", program,
              error_text(errno));
}

}  // namespace cuwarden

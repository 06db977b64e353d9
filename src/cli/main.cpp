#include <fcntl.h>
#include <unistd.h>

#include <exception>

#include "base/tell.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "platform/worker.h"

namespace cuwarden {
namespace {

// Otherwise the next file opened would become that stream. A command still finds it closed.
void occupy_closed_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/", O_RDONLY | O_CLOEXEC);
  }
}

Result<int> run_command_line(std::vector<std::string> arguments) {
  try {
    if (arguments.size() == 2 && arguments[0] == kWorkerCommand) return work(arguments[1]);
    return TRY(parse_arguments(std::move(arguments)))();
  } catch (const std::bad_alloc&) {
    return fail("out of memory");
  } catch (const std::exception& error) {
    return fail("internal error: {}", error.what());
  }
}

}  // namespace
}  // namespace cuwarden

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  cuwarden::occupy_closed_streams();
  const auto status = cuwarden::run_command_line({argv + std::min(argc, 1), argv + argc});
  if (status) return *status;
  cuwarden::tell(status.error().message);
  return argc > 1 && cuwarden::runs_a_workload(argv[1]) ? cuwarden::kExitOwnError
                                                        : cuwarden::kExitError;
}

#include "sensor/inprocess/watch.h"

#include "sensor/inprocess/coverage.h"
#include "sensor/inprocess/server.h"

namespace cuwarden {
namespace {

// Helpers such as Python's resource tracker end a moment after their program. A daemon must not
// keep the job from ending.
constexpr std::chrono::seconds kOrphanGrace(2);
constexpr std::chrono::milliseconds kOrphanPoll(20);

}  // namespace

Result<Watched> watch_command(const std::vector<std::string>& arguments, protocol::Mode mode,
                              LoadHandler& handler) {
  Command command;
  const auto files = TRY(RunFiles::create(mode));
  Descendants descendants;
  Descendants orphans = descendants;
  Coverage coverage(*files, descendants, handler);
  Watched watched;
  {
    Server server(*files, mode, handler, [&] { coverage.tick(); });
    TRY(server.start());
    TRY(command.start(arguments, files->environment(), files->board().command_pid));
    watched.ending = command.wait();
    const auto deadline = std::chrono::steady_clock::now() + kOrphanGrace;
    while (orphans.any() && std::chrono::steady_clock::now() < deadline &&
           command.linger(kOrphanPoll)) {
    }
    Command::stop_holding_signals();
  }
  if (!watched.ending.start_error.empty()) return watched;
  Process process;
  process.pid = command.pid();
  process.exe = arguments.front();
  coverage.finish(process);
  watched.gpus = coverage.gpus();
  watched.unentered = coverage.unentered();
  return watched;
}

}  // namespace cuwarden

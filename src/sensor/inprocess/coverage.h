#pragma once

#include <bitset>
#include <set>
#include <tuple>

#include "sensor/inprocess/descendants.h"
#include "sensor/inprocess/run_files.h"
#include "sensor/load_handler.h"

namespace cuwarden {

// Finds out what the sensor did not see, from the board and by looking at the run's processes.
class Coverage {
 public:
  Coverage(const RunFiles& files, Descendants& descendants, LoadHandler& handler)
      : files_(files), descendants_(descendants), handler_(handler) {}

  // Called with each heartbeat.
  void tick();
  // Called once the command has ended, and nothing else calls `tick`.
  void finish(const Process& command);

  const std::set<std::string>& gpus() const { return gpus_; }
  // Helpers such as ldconfig. They are named, but are findings only if seen to use a GPU.
  const std::set<std::string>& unentered() const { return unentered_; }

 private:
  // A pid, its start time and its stack, so that what follows an exec is looked at afresh.
  using Program = std::tuple<pid_t, uint64_t, uint64_t>;

  void read_board();
  void take_note(const protocol::Note& note);
  void look_at_processes();
  void report(std::string reason, std::optional<Process> process);

  const RunFiles& files_;
  Descendants& descendants_;
  LoadHandler& handler_;

  uint64_t ticks_ = 0;
  uint64_t lost_ = 0;
  bool saw_unhooked_ = false;
  std::bitset<std::tuple_size_v<decltype(protocol::Board::notes)>> notes_read_;
  std::set<std::string> gpus_;
  std::set<std::string> unentered_;
  std::set<Program> settled_;
  std::set<Program> closed_at_last_look_;
};

}  // namespace cuwarden

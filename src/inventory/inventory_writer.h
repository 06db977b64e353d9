#pragma once

#include "inventory/inventory_file.h"
#include "inventory/running_processes.h"
#include "model/event.h"

namespace cuwarden {

struct InventoryLimits {
  std::chrono::milliseconds retention;
  // Each takes about 110 bytes. The owners that were seen longest ago make way.
  uint64_t rows = 500'000;
  // A job that makes new modules without end loses its oldest.
  uint64_t rows_of_owner = 16384;
};

// Keeps on disk who has loaded what. For one thread at a time.
class InventoryWriter {
 public:
  InventoryWriter(std::string state_folder, InventoryLimits limits, RunningProcesses& running,
                  std::function<void(Notice)> notify);

  // Hands to `running` the processes that an earlier agent saw, and that still run. It gives those
  // that have ended since.
  std::vector<Process> restore();
  // What cannot be written waits in `running` for the next call. `shared_paths` are those of the
  // baselines that apply to every job.
  void write(const std::vector<std::string>& shared_paths);
  // Whether the last write has failed. Any thread may ask.
  bool is_failing() const { return is_failing_; }

 private:
  struct Ids {
    uint64_t owner = 0;
    uint64_t process = 0;
  };

  Status with_database(const std::function<Status(Database&)>& work);
  Status read_running(Database& database);
  Status add(Database& database, const RunningProcesses::News& news);
  Result<Ids> add_loader(Database& database, const RunningProcesses::Loader& loader);
  // Gives the stored facts of those that were of this boot.
  Result<std::vector<std::string>> forget_ended(Database& database);
  Status keep_within_limits(Database& database);

  const std::string state_folder_;
  const InventoryLimits limits_;
  const std::string boot_ = boot_id();
  RunningProcesses& running_;
  const std::function<void(Notice)> notify_;
  std::optional<Database> database_;
  uint64_t next_sweep_at_ = 0;  // So many rows of sources.
  std::atomic<bool> is_failing_{false};
};

}  // namespace cuwarden

#pragma once

#include <map>

#include "inventory/inventory_file.h"
#include "inventory/module_status.h"
#include "model/owner.h"
#include "model/provenance.h"

namespace cuwarden {

// Modules of one owner that came from the same place, and stand alike.
struct LoadedGroup {
  std::string path;  // Empty for memory.
  std::optional<Provenance> provenance;
  std::string package;
  std::string version;
  ModuleStatus status = ModuleStatus::kUnlisted;
  uint64_t modules = 0;
  Time first_seen;
  Time last_seen;
};

struct OwnerEntry {
  Owner owner;
  std::string workload;             // As it was last declared.
  uint64_t forgotten = 0;           // Modules that had to make way for newer ones.
  std::vector<LoadedGroup> groups;  // The largest first.
  std::vector<pid_t> running;
  std::vector<SlurmJob> slurm_steps;  // The first few that have loaded a module.
};

// What people see of an inventory.
class InventoryReader {
 public:
  static Result<InventoryReader> open(const std::string& state_folder);

  // These give the owners that were seen last first. They leave out what was last loaded before
  // `since`, unless its process still runs.
  Result<std::vector<OwnerEntry>> owners(Time since);
  // Each has one group, and those of its processes that have loaded the module.
  Result<std::vector<OwnerEntry>> owners_of(const std::string& hex_digest, Time since);
  // Up to two that start so, in hex.
  Result<std::vector<std::string>> digests_from(const std::string& hex_start);

  // The files of the baselines that apply to every job.
  Result<std::vector<std::string>> shared_baselines();
  // Sentences about all that had to make way, or was never written.
  Result<std::vector<std::string>> losses();

 private:
  explicit InventoryReader(Database database) : database_(std::move(database)) {}

  // An empty digest stands for all.
  Result<std::vector<OwnerEntry>> read(const std::string& hex_digest, Time since);

  Database database_;
};

}  // namespace cuwarden

#pragma once

#include "base/result.h"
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
  // In a fleet: on how many nodes it was seen, and the first few of them.
  uint64_t host_count = 0;
  std::vector<std::string> hosts;
};

// Who has loaded what: on one node, or in a fleet.
class InventorySource {
 public:
  virtual ~InventorySource() = default;

  // For messages: a folder, or a database.
  virtual std::string place() const = 0;

  // These give the owners that were seen last first. They leave out what was last loaded before
  // `since`, unless its process still runs, and owners whose text does not contain `owner`.
  struct Filter {
    Time since = Time::min();
    std::string owner;
  };
  virtual Result<std::vector<OwnerEntry>> owners(const Filter& filter) = 0;
  // Each has one group, and in a fleet one node.
  virtual Result<std::vector<OwnerEntry>> owners_of(const std::string& hex_digest,
                                                    const Filter& filter) = 0;
  // Up to two that start so, in hex.
  virtual Result<std::vector<std::string>> digests_from(const std::string& hex_start) = 0;

  // The files of the baselines that apply to every job.
  virtual Result<std::vector<std::string>> shared_baselines() = 0;
  // Sentences about all that had to make way, or was never written.
  virtual Result<std::vector<std::string>> losses() = 0;
};

}  // namespace cuwarden

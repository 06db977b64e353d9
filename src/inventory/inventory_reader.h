#pragma once

#include "inventory/inventory_file.h"
#include "inventory/inventory_source.h"

namespace cuwarden {

// The first few that have loaded a module.
Result<std::vector<SlurmJob>> slurm_steps_of(Database& inventory, uint64_t owner);
Result<std::vector<std::string>> losses_of(Database& inventory);

// The inventory of a state folder.
class InventoryReader final : public InventorySource {
 public:
  static Result<InventoryReader> open(const std::string& state_folder);

  std::string place() const override { return folder_; }
  Result<std::vector<OwnerEntry>> owners(const Filter& filter) override;
  Result<std::vector<OwnerEntry>> owners_of(const std::string& hex_digest,
                                            const Filter& filter) override;
  Result<std::vector<std::string>> digests_from(const std::string& hex_start) override;
  Result<std::vector<std::string>> shared_baselines() override;
  Result<std::vector<std::string>> losses() override;

 private:
  InventoryReader(std::string folder, Database database)
      : folder_(std::move(folder)), database_(std::move(database)) {}

  std::string folder_;
  Database database_;
};

}  // namespace cuwarden

#pragma once

#include <deque>

#include "alerts/database.h"
#include "fleet/sent_parts.h"
#include "fleet/uplink.h"
#include "model/owner.h"

namespace cuwarden {

// Sends what has changed for each owner in a node's inventory, and which owners still run.
class InventorySender {
 public:
  static Result<InventorySender> start(Uplink& uplink, std::string state);

  // Finds the owners that have changed, unless some are still to be sent.
  Status look();
  // Sends one batch of them, and gives whether there was one.
  Result<bool> send_some();
  // What the node's inventory lacks, in words.
  const std::string& losses() const { return losses_; }

 private:
  struct DueOwner {
    uint64_t id = 0;
    Owner owner;
    std::string workload;
    Time last_seen;
    uint64_t forgotten = 0;
    std::string key;
    std::string stamp;
  };
  struct Batch;
  using Running = std::map<std::string, std::vector<uint64_t>>;  // Pids, by the owner's key.

  InventorySender(Uplink& uplink, std::string state) : uplink_(&uplink), state_(std::move(state)) {}

  Result<Running> read_running(Database& database);
  Status add_to(Batch& batch, Database& database, DueOwner owner);

  Uplink* uplink_;
  std::string state_;
  std::optional<Database> database_;
  std::map<std::string, std::string> stamps_;  // As the database has them, by the owner's key.
  SentParts<std::string> parts_;
  std::optional<Running> running_;
  std::deque<DueOwner> due_;
  std::string losses_;
};

// Slurm's steps as the fleet stores them.
std::string encode_steps(const std::vector<SlurmJob>& steps);
std::vector<SlurmJob> decode_steps(std::string_view text);

}  // namespace cuwarden

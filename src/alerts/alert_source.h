#pragma once

#include <span>

#include "alerts/alert.h"
#include "alerts/store_limits.h"
#include "base/result.h"

namespace cuwarden {

// A baseline that a run or the agent has used.
struct RememberedBaseline {
  Digest digest{};
  std::string path;
  std::string copy;  // Empty if there was no room for one.
  // Why there is no copy, where `path` is on another machine and cannot stand in for one.
  std::string fault;
};

// What a suggested command needs to reach the same alerts.
struct Addressing {
  bool is_fleet = false;
  std::string flags;  // " --state DIR", quoted for a shell.

  std::string_view program() const { return is_fleet ? "cuwarden fleet" : "cuwarden"; }
  // What `baseline approve` and `baseline revoke` take before an alert's number.
  std::string_view target() const { return is_fleet ? "fleet:" : "alert:"; }
};

// The alerts that people read and acknowledge: those of a state folder, or those of a fleet.
class AlertSource {
 public:
  virtual ~AlertSource() = default;

  // For messages: a folder, or a database.
  virtual std::string place() const = 0;
  virtual Addressing addressing() const = 0;
  // False if nothing was ever stored there.
  virtual bool exists() const = 0;

  // By number.
  virtual Result<std::vector<Alert>> alerts() = 0;
  virtual Result<std::vector<Alert>> alerts_on(const std::string& /*node*/) {
    return fail("{} is of one node", place());
  }
  virtual Result<Alert> alert(uint64_t id) = 0;
  // These two give the first that were seen.
  virtual Result<std::vector<SeenModule>> modules_of(uint64_t alert, uint64_t limit) = 0;
  virtual Result<std::vector<SeenProcess>> processes_of(uint64_t alert, uint64_t limit) = 0;
  // Says that those two will be called for each alert, so that a distant source can ask only once.
  virtual Status read_ahead(std::span<const Alert> /*alerts*/, uint64_t /*module_limit*/,
                            uint64_t /*process_limit*/) {
    return Ok{};
  }
  virtual Result<std::optional<SeenProcess>> process_of(uint64_t alert,
                                                        const SeenModule& module) = 0;
  // Each module whose digest, as text, starts so, with its alert. The latest come first.
  virtual Result<std::vector<std::pair<uint64_t, SeenModule>>> sightings(
      const std::string& prefix) = 0;
  // Only a fleet can tell.
  virtual Result<std::optional<Rarity>> rarity_of(const Digest& /*module*/) {
    return std::optional<Rarity>();
  }

  // Those that were in use where the alerts were raised. The most recently used come first.
  virtual Result<std::vector<RememberedBaseline>> baselines(std::span<const uint64_t> alerts) = 0;
  // How many open alerts have had to make way for newer ones.
  virtual Result<uint64_t> dropped() = 0;
  // Sentences about why there may be more alerts than these.
  virtual Result<std::vector<std::string>> warnings() = 0;

  // Empty if the bytes were not kept.
  virtual std::string evidence_path(const Digest& digest) = 0;
  virtual Result<std::string> evidence(const Digest& digest) = 0;

  // For all of them or none. Without an acknowledgement they are open again.
  virtual Status acknowledge(const std::vector<uint64_t>& ids,
                             const std::optional<Acknowledgement>& what) = 0;
};

}  // namespace cuwarden

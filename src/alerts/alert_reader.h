#pragma once

#include "alerts/alert.h"
#include "alerts/state_folder.h"
#include "alerts/store_limits.h"

namespace cuwarden {

// A baseline that a run or the agent has used.
struct RememberedBaseline {
  Digest digest{};
  std::string path;
  std::string copy;  // Empty if there was no room for one.
};

// What people see of a state folder, and their acknowledgements.
class AlertReader {
 public:
  // A folder in which nothing was ever stored reads as empty.
  static Result<AlertReader> open(const std::string& folder);

  const std::string& folder() const { return folder_; }
  bool exists() const { return state_.has_value(); }

  // By number.
  Result<std::vector<Alert>> alerts();
  Result<Alert> alert(uint64_t id);
  // These two give the first that were seen.
  Result<std::vector<SeenModule>> modules_of(uint64_t alert, uint64_t limit = kMaxListedModules);
  Result<std::vector<SeenProcess>> processes_of(uint64_t alert, uint64_t limit);
  Result<std::optional<SeenProcess>> process_of(uint64_t alert, const SeenModule& module);
  // Each module whose digest, as text, starts so, with its alert. The latest come first.
  Result<std::vector<std::pair<uint64_t, SeenModule>>> sightings(const std::string& prefix);

  // The most recently used first.
  Result<std::vector<RememberedBaseline>> baselines();
  // How many open alerts have had to make way for newer ones.
  Result<uint64_t> dropped();

  // Empty if the bytes were not kept.
  std::string evidence_path(const Digest& digest) const;
  Result<std::string> evidence(const Digest& digest) const;

  // For all of them or none. Without an acknowledgement they are open again.
  Status acknowledge(const std::vector<uint64_t>& ids, const std::optional<Acknowledgement>& what);

 private:
  Status for_each(const char* sql, Database::Values values,
                  const std::function<Status(Row)>& visit);
  Result<std::vector<Alert>> alerts_between(uint64_t first, uint64_t last);

  std::string folder_;
  std::optional<StateFolder> state_;
};

}  // namespace cuwarden

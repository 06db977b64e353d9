#pragma once

#include "alerts/alert_source.h"
#include "alerts/state_folder.h"

namespace cuwarden {

// The alerts of a state folder.
class AlertReader final : public AlertSource {
 public:
  // A folder in which nothing was ever stored reads as empty. `is_default` says that suggested
  // commands find it without --state.
  static Result<AlertReader> open(const std::string& folder, bool is_default = false);

  std::string place() const override { return folder_; }
  Addressing addressing() const override;
  bool exists() const override { return state_.has_value(); }

  Result<std::vector<Alert>> alerts() override;
  Result<Alert> alert(uint64_t id) override;
  Result<std::vector<SeenModule>> modules_of(uint64_t alert, uint64_t limit) override;
  Result<std::vector<SeenProcess>> processes_of(uint64_t alert, uint64_t limit) override;
  Result<std::optional<SeenProcess>> process_of(uint64_t alert, const SeenModule& module) override;
  Result<std::vector<std::pair<uint64_t, SeenModule>>> sightings(
      const std::string& prefix) override;

  Result<std::vector<RememberedBaseline>> baselines(std::span<const uint64_t> alerts) override;
  Result<uint64_t> dropped() override;
  Result<std::vector<std::string>> warnings() override;

  std::string evidence_path(const Digest& digest) override;
  Result<std::string> evidence(const Digest& digest) override;

  Status acknowledge(const std::vector<uint64_t>& ids,
                     const std::optional<Acknowledgement>& what) override;

  // An alert with all that it lists, as it was at one moment.
  struct WholeAlert {
    Alert alert;
    std::vector<SeenModule> modules;
    std::vector<std::pair<std::string, SeenProcess>> processes;  // With their keys.
  };
  // Nothing if it is gone.
  Result<std::optional<WholeAlert>> whole_alert(uint64_t id);

  // Enough to tell whether an alert has changed, since every change raises its count.
  struct Version {
    uint64_t id = 0;
    Time first_seen;  // Numbers start again in a store that replaces a damaged one.
    Time last_seen;
    uint64_t count = 0;
    bool is_low = false;
  };
  Result<std::vector<Version>> versions();

 private:
  Status for_each(const char* sql, Database::Values values,
                  const std::function<Status(Row)>& visit);
  Result<std::vector<Alert>> alerts_between(uint64_t first, uint64_t last);

  std::string folder_;
  bool is_default_ = false;
  std::optional<StateFolder> state_;
};

}  // namespace cuwarden

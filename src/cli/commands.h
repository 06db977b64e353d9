#pragma once

// Each command's options, and its entry point, which gives the exit status. An error that comes
// back is shown as one line, with the status that the command has for errors.

#include <optional>
#include <string>
#include <vector>

#include "alerts/store_limits.h"
#include "baseline/editing.h"
#include "scan/records.h"

namespace cuwarden {

inline constexpr int kExitClean = 0;
inline constexpr int kExitFindings = 1;
inline constexpr int kExitError = 2;
// For `learn` and `run`, whose other statuses belong to the command.
inline constexpr int kExitOwnError = 125;

struct InspectOptions {
  std::string file;
  bool kernels = false;
  bool json = false;
};
Result<int> inspect(const InspectOptions& options);

struct Reference {
  std::vector<std::string> baselines;
  std::vector<std::string> trusted_keys;
};

struct LearnOptions {
  Destination destination;
  std::vector<std::string> command;
};
Result<int> learn(const LearnOptions& options);

// Where alerts are kept, and how many.
struct StateOptions {
  std::optional<std::string> folder;  // Without one, the default.
  StoreLimits limits;
};

struct RunOptions {
  Reference reference;
  StateOptions state;
  bool enforce = false;
  std::optional<std::string> events;
  int error_exitcode = 0;
  std::vector<std::string> command;
};
Result<int> run(const RunOptions& options);

inline constexpr const char* kInstalledConfig = "/etc/cuwarden/agent.yaml";

// Flags that are given override the configuration file.
struct AgentOptions {
  std::optional<std::string> config;
  std::optional<std::string> baselines;
  std::vector<std::string> trusted_keys;
  bool allow_unsigned = false;
  std::optional<std::string> events;
  std::optional<std::string> state;
  std::optional<std::string> default_workload;
  bool enforce = false;
  std::optional<std::string> cgroup;
  std::vector<std::string> drivers;
  std::optional<std::string> listen;
  bool takes_over = false;
  bool must_take_over = false;  // These two are only for the agent.
  bool checks_here = false;     // Only for the doctor.

  // Whether it may be another agent than the installed service.
  bool has_own_settings() const {
    return config.value_or(kInstalledConfig) != kInstalledConfig || baselines ||
           !trusted_keys.empty() || allow_unsigned || events || state || default_workload ||
           enforce || cgroup || !drivers.empty() || listen;
  }
};
Result<int> agent(const AgentOptions& options);
Result<int> doctor(const AgentOptions& options);

struct CleanCheckpointOptions {
  std::string folder;
  std::string root = "/";
  std::vector<std::string> drivers;
};
Result<int> clean_checkpoint(const CleanCheckpointOptions& options);

// What the agent starts to parse hostile bytes.
Result<int> work(std::string_view job);

struct ScanCommandOptions {
  Inputs inputs;
  Destination destination;
  bool no_generators = false;
  std::vector<std::string> without;
  // For the review:
  std::optional<std::string> previous;
  std::optional<std::string> approvals;
  bool require_approval = false;
};
Result<int> scan(const ScanCommandOptions& options);

struct VerifyOptions {
  Inputs inputs;
  Reference reference;
  bool json = false;
  std::optional<std::string> sarif;
  // In place of inputs, for a replay:
  std::vector<std::string> events;
  std::optional<std::string> workload;
  std::vector<std::string> previous;
  std::optional<std::string> state;
};
Result<int> verify(const VerifyOptions& options);

// Whose alerts and inventory a command reads.
struct Location {
  std::optional<std::string> state;  // Without one, the default folder.
  bool is_fleet = false;
  std::string database;  // Without one, libpq goes by its environment.
};

struct AlertFilter {
  std::optional<std::string> workload;
  std::optional<std::string> kind;
  std::optional<std::string> severity;
  std::optional<std::string> since;
  std::optional<std::string> digest;
  std::optional<std::string> fingerprint;
  std::optional<std::string> node;  // In a fleet.
};

struct AlertsOptions {
  Location location;
  AlertFilter filter;
  bool all = false;
  bool json = false;
};
Result<int> list_alerts(const AlertsOptions& options);

struct AcknowledgeOptions {
  Location location;
  std::vector<std::string> alerts;
  std::string by;
  std::string note;
  bool undo = false;
};
Result<int> acknowledge_alerts(const AcknowledgeOptions& options);

struct InventoryOptions {
  Location location;
  std::optional<std::string> digest;
  std::optional<std::string> since;
  std::string owner;
  bool json = false;
};
Result<int> inventory(const InventoryOptions& options);

struct ExplainOptions {
  Location location;
  std::string target;
  std::vector<std::string> baselines;
  std::vector<std::string> originals;
  bool all = false;
  bool json = false;
};
Result<int> explain(const ExplainOptions& options);

struct ReportOptions {
  Location location;
  AlertFilter filter;
  std::vector<std::string> baselines;
  std::string output = "-";
};
Result<int> report(const ReportOptions& options);

struct DiffOptions {
  std::string before;
  std::string after;
  bool kernels = false;
  bool json = false;
  bool exit_code = false;
};
Result<int> diff_baseline(const DiffOptions& options);

struct MergeOptions {
  std::vector<std::string> baselines;
  Destination destination;
};
Result<int> merge_baselines(const MergeOptions& options);

struct ReviewOptions {
  std::string baseline;
  std::vector<std::string> targets;
  std::string by;
  std::string reason;
  std::optional<std::string> until;  // For `approve`.
  bool generator = false;            // For `approve`: the targets are generator libraries.
  bool is_approval = false;
  bool undo = false;
  std::optional<std::string> state;  // For targets that are a node's alerts.
  std::string database;              // For those that are a fleet's.
  std::string workload;              // With one, a baseline that is missing is made.
  Labels labels;

  Destination destination() const { return {workload, baseline, true, labels}; }
};
Result<int> approve_modules(const ReviewOptions& options);
Result<int> approve_generators(const ReviewOptions& options);
Result<int> revoke_modules(const ReviewOptions& options);

struct KeygenOptions {
  std::string key;
  std::optional<std::string> public_key;
};
Result<int> keygen(const KeygenOptions& options);

struct SignOptions {
  std::string baseline;
  std::string key;
};
Result<int> sign(const SignOptions& options);

struct VerifySignatureOptions {
  std::string baseline;
  std::vector<std::string> trusted_keys;
};
Result<int> verify_signature(const VerifySignatureOptions& options);

struct ShowOptions {
  std::string baseline;
  bool modules = false;
  bool kernels = false;
  bool json = false;
};
Result<int> show_baseline(const ShowOptions& options);

}  // namespace cuwarden

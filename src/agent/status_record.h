#pragma once

// What the agent leaves in its state folder for `fleet send`, which may only read there.

#include "agent/handover.h"
#include "base/json_writer.h"
#include "base/sha256.h"

namespace cuwarden {

struct UsedBaseline {
  Digest digest{};
  std::string workload;
  std::string release;
  uint64_t serial = 0;
  bool is_deny_list = false;
  bool is_shared = false;  // It applies to every job.

  bool operator==(const UsedBaseline&) const = default;
};

struct AgentStatus {
  std::string version;
  uint64_t drivers = 0;  // That have probes.
  uint64_t baseline_faults = 0;
  std::vector<UsedBaseline> baselines;

  bool operator==(const AgentStatus&) const = default;
};

// These fields also serve `fleet nodes --json`.
void write_status(JsonLine& line, const AgentStatus& status);
Result<AgentStatus> decode_status(std::string_view text);

inline constexpr std::string_view kStatusFile = "status";

// For one thread.
class StatusRecord {
 public:
  explicit StatusRecord(const Post& post)
      : folder_(post.state_folder), path_(folder_ + "/" + post.name_of(kStatusFile)) {}

  // Writes it if it has changed, and makes the node's key. The next call retries what fails.
  void update(const AgentStatus& status);

 private:
  const std::string folder_;
  const std::string path_;
  std::optional<AgentStatus> written_;
  std::string stamp_;
};

// The secret by which a fleet's database knows a state folder. It is made if there is none.
Result<std::string> node_key(const std::string& state_folder);

}  // namespace cuwarden

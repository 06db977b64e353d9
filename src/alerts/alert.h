#pragma once

// What the store gives back.

#include "model/event.h"
#include "model/severity.h"

namespace cuwarden {

struct SeenProcess {
  std::string host;
  Process process;
};

// A module as it was first seen in an alert. Long lists are cut short.
struct SeenModule {
  ModuleFacts module;
  Time time;
  std::string api;
  std::string caller;
  std::string reason;
  std::optional<Digest> baseline;
  std::optional<Digest> nearest;
  std::string nearest_path;
  std::vector<std::string> kernels;  // Those that differ, or else those that it holds.
  std::vector<MiningTrait> traits;
  uint64_t count = 0;
  std::string process_key;
};

struct Acknowledgement {
  Time time;
  std::string by;
  std::string note;
};

struct Alert {
  uint64_t id = 0;
  std::string workload;
  std::string kind;
  bool has_mining_traits = false;
  std::string reason;  // Of its first finding, as is the path.
  std::string path;
  Time first_seen;
  Time last_seen;
  uint64_t count = 0;
  uint64_t denied = 0;
  uint64_t killed = 0;
  uint64_t unlisted = 0;  // Findings whose modules are past the limit of the list.
  uint64_t module_count = 0;
  uint64_t process_count = 0;
  std::optional<Acknowledgement> acknowledged;

  Severity severity() const { return severity_of(kind, has_mining_traits); }
  bool is_gap() const {
    return std::find(kVerdictNames.begin(), kVerdictNames.end(), kind) == kVerdictNames.end();
  }
};

}  // namespace cuwarden

#pragma once

// What the store gives back.

#include "model/event.h"
#include "model/fingerprint.h"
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
  std::optional<Holding> holder;
  bool is_from_stock_generator = false;
  std::string not_examined;  // Why an undeclared module was not searched for mining traits.
};

struct Acknowledgement {
  Time time;
  std::string by;
  std::string note;
  std::string login;  // To a fleet's database. Unlike `by`, nobody chooses it.
};

// How widely a fleet has seen a module.
struct Rarity {
  uint64_t hosts = 0;
  uint64_t fleet_size = 0;
  uint64_t container_images = 0;
  Time first_seen;
};

// A week, so that whoever reads a weekly report sees each new module marked once.
inline bool is_new_to_fleet(Time first_seen) {
  return first_seen > now() - std::chrono::days(7);
}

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
  // Alerts of earlier releases have none of these three.
  std::string owner;
  bool is_low = false;
  std::string fingerprint;  // Of its first finding.
  std::optional<Acknowledgement> acknowledged;
  // Only a fleet's alerts have these three.
  uint64_t host_count = 0;
  std::vector<std::string> hosts;   // The first few by name.
  std::optional<Time> newest_code;  // When the fleet first saw the newest of its modules.

  bool has_new_code() const { return newest_code && is_new_to_fleet(*newest_code); }
  Severity severity() const {
    return is_low ? Severity::kLow : severity_of(kind, has_mining_traits);
  }
  // Whether it is about code that nothing is known of. An undeclared module is examined.
  bool is_blind_spot() const {
    const bool is_examined = kind == name_of(GapKind::kUndeclared) && !fingerprint.empty();
    return is_gap() && !is_examined;
  }
  // Those, and code that could not be read.
  bool is_unchecked() const { return is_blind_spot() || kind == name_of(VerdictKind::kUnreadable); }
  bool is_outage() const { return fingerprint == outage_fingerprint(); }
  bool is_gap() const {
    return std::find(kVerdictNames.begin(), kVerdictNames.end(), kind) == kVerdictNames.end();
  }
};

}  // namespace cuwarden

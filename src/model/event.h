#pragma once

#include <optional>
#include <set>
#include <string>
#include <variant>

#include "model/format.h"
#include "model/load.h"
#include "model/verdict.h"

namespace cuwarden {

// A module can have thousands of kernels, and log pipelines drop long lines.
inline constexpr size_t kMaxListedKernels = 32;

enum class Action { kAllowed, kDenied, kKilled };

inline constexpr std::array<std::string_view, 3> kActionNames = {"allowed", "denied", "killed"};

inline std::string_view name_of(Action action) {
  return kActionNames.at(static_cast<size_t>(action));
}

// One module of a load, with its verdict.
struct LoadEvent {
  uint64_t load_id = 0;
  std::string api;
  Process process;
  ModuleFacts module;
  Verdict verdict;
  Action action = Action::kAllowed;
  std::string caller;               // The file that made the call, where that is known.
  uint64_t alert = 0;               // 0 unless it is stored.
  std::set<std::string> workloads;  // Where the baselines of several judged it together.
  bool is_recheck = false;          // It was loaded earlier, and has been revoked since.
};

// One module in a file, with its verdict.
struct FileEvent {
  ModuleFacts module;
  uint64_t offset = 0;
  std::string package;
  std::string version;
  Verdict verdict;
};

enum class GapKind { kUncovered, kLost, kUndeclared };

inline constexpr std::array<std::string_view, 3> kGapNames = {"uncovered", "lost", "undeclared"};

inline std::string_view name_of(GapKind kind) {
  return kGapNames.at(static_cast<size_t>(kind));
}

// What was found out about a module that had no baseline to be checked against.
struct Examination {
  std::string fault;  // Why it could not be searched for mining traits, or "".
  std::vector<std::string> kernels;
  uint64_t omitted_kernels = 0;
  std::vector<MiningTrait> traits;
  std::optional<Holding> holder;
  std::string caller;
  bool is_from_stock_generator = false;
  uint64_t opaque_images = 0;  // Those that the search for mining traits cannot read.
};

// A time in which no agent watched the machine.
struct Outage {
  Time start;
  Time end;
};

// Something that was not checked. Blindness is a finding too.
struct Gap {
  GapKind kind = GapKind::kUncovered;
  std::string reason;
  std::optional<Process> process;
  std::string path;    // For a file that could not be checked.
  uint64_t count = 0;  // For `lost`: how many loads.
  std::string workload;
  // For `undeclared`: the module that had nothing to be checked against.
  std::optional<ModuleFacts> module;
  uint64_t load_id = 0;
  std::string api;
  Action action = Action::kAllowed;
  uint64_t alert = 0;                      // 0 unless it is stored.
  std::optional<Examination> examination;  // Events of earlier releases have none.
  std::optional<Outage> outage;            // If that is its cause.
  bool is_node_software = false;           // A rule says so of its process.
};

// A change in what the agent works with, or a fault in it.
struct Notice {
  std::string type;    // What it is about: "baseline", "driver" or "agent".
  std::string status;  // One word, for programs.
  std::string reason;
  std::string path;
  std::string workload;
  bool is_fault = false;
};

using EventBody = std::variant<LoadEvent, FileEvent, Gap, Notice>;

// Which events the agent's log holds. docs/siem.md describes each level.
enum class EventLevel { kAll, kFirst, kFindings };

inline constexpr std::array<std::string_view, 3> kEventLevelNames = {"all", "first", "findings"};

inline std::string_view name_of(EventLevel level) {
  return kEventLevelNames.at(static_cast<size_t>(level));
}

struct Event {
  std::string host;
  std::string run_id;
  uint64_t seq = 0;
  Time time;
  EventBody body;
  EventLevel level = EventLevel::kAll;  // On each event, since any one may begin a rotated log.
};

}  // namespace cuwarden

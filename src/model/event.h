#pragma once

#include <optional>
#include <string>
#include <variant>

#include "model/format.h"
#include "model/load.h"
#include "model/verdict.h"

namespace cuwarden {

enum class Action { kAllowed, kDenied, kKilled };

inline std::string_view name_of(Action action) {
  constexpr std::array<std::string_view, 3> kNames = {"allowed", "denied", "killed"};
  return kNames.at(static_cast<size_t>(action));
}

struct ModuleFacts {
  std::optional<Digest> digest;
  Format format = Format::kOther;
  uint64_t size = 0;
  std::optional<Origin> origin;
  std::string path;
};

inline std::string describe_origin(const ModuleFacts& module) {
  if (module.origin == Origin::kMemory) return "memory that no file backs";
  if (module.origin == Origin::kMapping) return module.path + " (mapped into memory)";
  return module.path.empty() ? "an unknown place" : module.path;
}

// One module of a load, with its verdict.
struct LoadEvent {
  uint64_t load_id = 0;
  std::string_view api;
  Process process;
  ModuleFacts module;
  Verdict verdict;
  Action action = Action::kAllowed;
  std::string caller;  // The file that made the call, where that is known.
  uint64_t alert = 0;  // 0 unless it is stored.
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

inline std::string_view name_of(GapKind kind) {
  constexpr std::array<std::string_view, 3> kNames = {"uncovered", "lost", "undeclared"};
  return kNames.at(static_cast<size_t>(kind));
}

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
  std::string_view api;
  Action action = Action::kAllowed;
  uint64_t alert = 0;  // 0 unless it is stored.
};

// A change in what the agent works with, or a fault in it.
struct Notice {
  std::string_view type;    // What it is about: "baseline", "driver" or "agent".
  std::string_view status;  // One word, for programs.
  std::string reason;
  std::string path;
  std::string workload;
  bool is_fault = false;
};

struct Event {
  std::string_view host;
  std::string_view run_id;
  uint64_t seq = 0;
  Time time;
  std::variant<LoadEvent, FileEvent, Gap, Notice> body;
};

}  // namespace cuwarden

#pragma once

#include <optional>
#include <string>
#include <variant>

#include "model/format.h"
#include "model/load.h"
#include "model/verdict.h"

namespace cuwarden {

enum class Action { kAllowed, kDenied };

inline std::string_view name_of(Action action) {
  constexpr std::array<std::string_view, 2> kNames = {"allowed", "denied"};
  return kNames.at(static_cast<size_t>(action));
}

struct ModuleFacts {
  std::optional<Digest> digest;
  Format format = Format::kOther;
  uint64_t size = 0;
  std::optional<Origin> origin;
  std::string path;
};

// One module of a load, with its verdict.
struct LoadEvent {
  uint64_t load_id = 0;
  std::string_view api;
  Process process;
  ModuleFacts module;
  Verdict verdict;
  Action action = Action::kAllowed;
};

// One module in a file, with its verdict.
struct FileEvent {
  ModuleFacts module;
  uint64_t offset = 0;
  std::string package;
  std::string version;
  Verdict verdict;
};

enum class GapKind { kUncovered, kLost };

inline std::string_view name_of(GapKind kind) {
  constexpr std::array<std::string_view, 2> kNames = {"uncovered", "lost"};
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
};

struct Event {
  std::string_view host;
  std::string_view run_id;
  uint64_t seq = 0;
  Time time;
  std::variant<LoadEvent, FileEvent, Gap> body;
};

}  // namespace cuwarden

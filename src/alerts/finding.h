#pragma once

// A finding as the store takes it, and what makes findings alike.

#include <map>

#include "alerts/alert.h"

namespace cuwarden {

// Its pointers and views refer to the event that it was made from.
struct Finding {
  std::string workload;
  std::string_view kind;  // A literal.
  bool has_mining_traits = false;
  std::string reason;
  std::string path;
  std::optional<Digest> digest;
  uint64_t count = 1;
  Action action = Action::kAllowed;
  const Process* process = nullptr;
  const ModuleFacts* module = nullptr;
  const Verdict* verdict = nullptr;
  std::string_view api;
  std::string_view caller;
  std::optional<Bytes> bytes;
  const Examination* examination = nullptr;
  bool is_low = false;
  std::string fingerprint;
  std::string owner;
  std::string owner_in_old_alerts;  // Without what earlier releases did not record.

  // Findings of one owner, workload, kind and severity are alike if they have the same module, or
  // one of these:
  std::string source_key;  // The library or else the process that it came from.
  std::string fault_key;   // What went wrong, where there is no module to tell by.
  // The program. It gets only so many new alerts an hour.
  std::string family_key;
  std::string process_key;

  // As much as it takes to find or make its alert.
  Finding without_pointers() const {
    return {.workload = workload,
            .kind = kind,
            .has_mining_traits = has_mining_traits,
            .reason = reason,
            .path = path,
            .digest = digest,
            .is_low = is_low,
            .fingerprint = fingerprint,
            .owner = owner,
            .owner_in_old_alerts = owner_in_old_alerts,
            .source_key = source_key,
            .fault_key = fault_key,
            .family_key = family_key};
  }
};

SeenModule seen_module(const ModuleFacts& module, const Verdict& verdict);

Finding finding_of(const LoadEvent& load, std::optional<Bytes> bytes, std::string_view host);
Finding finding_of(const Gap& gap, std::optional<Bytes> bytes, std::string_view host);

// Findings of one alert that are written together.
struct Batch {
  struct Module {
    SeenModule seen;
    size_t order = 0;
    std::optional<std::string> bytes;
  };

  // Copies the module's bytes if they fit in `room`, and takes their size from it.
  void add(const Finding& finding, std::string_view host, uint64_t& room);

  uint64_t count = 0;
  uint64_t denied = 0;
  uint64_t killed = 0;
  uint64_t unlisted = 0;
  Time last_seen;
  std::map<std::optional<Digest>, Module> modules;
  std::map<std::string, std::string> processes;  // Encoded, by their keys.
};

}  // namespace cuwarden

#include "output/level_filter.h"

#include "model/fingerprint.h"
#include "model/severity.h"

namespace cuwarden {
namespace {

// A load repeats the last one with the same `subject` if it has the same `outcome` too.
struct LoadKey {
  Digest subject;
  Digest outcome;
};

// Nothing if the module cannot be told from another, or the process from a later one with its pid.
std::optional<LoadKey> load_key(const Process& process, const ModuleFacts& module,
                                const Digest& outcome) {
  if (!module.digest || !process.start_time) return std::nullopt;
  // `exec` keeps the pid and the start time.
  return LoadKey{digest_of_parts({bytes_of(process.pid), bytes_of(*process.start_time), process.exe,
                                  bytes_of(*module.digest)}),
                 outcome};
}

// The outcome covers all on which a replay's verdict can depend, so that it needs no repeats.
std::optional<LoadKey> load_key(const LoadEvent& load) {
  const Verdict& verdict = load.verdict;
  if (verdict.kind == VerdictKind::kUnreadable) return std::nullopt;
  return load_key(
      load.process, load.module,
      digest_of_parts({name_of(verdict.kind), name_of(severity_of(verdict)), name_of(load.action),
                       verdict.workload, bytes_of(load.alert),
                       load.module.origin ? name_of(*load.module.origin) : "", load.caller,
                       bytes_of(verdict.generator.value_or(Digest{})), bytes_of(load.is_recheck)}));
}

std::optional<LoadKey> load_key(const Gap& gap) {
  const bool was_examined = gap.examination && gap.examination->fault.empty();
  if (!was_examined || !gap.process || !gap.module) return std::nullopt;
  return load_key(*gap.process, *gap.module,
                  digest_of_parts({name_of(gap.kind), name_of(severity_of(gap)),
                                   name_of(gap.action), gap.workload, bytes_of(gap.alert)}));
}

bool is_trusted_load(const EventBody& event) {
  const auto* load = std::get_if<LoadEvent>(&event);
  return load != nullptr && !is_finding(load->verdict.kind);
}

}  // namespace

Status LevelFilter::write(const Event& event) {
  const EventLevel level = level_;
  // What one level has left out must not count as written at the next.
  if (std::exchange(last_level_, level) != level) last_outcomes_ = {};
  if (level == EventLevel::kAll) return sink_->write(event);
  if (is_repeat(event.body)) return Ok{};
  if (level == EventLevel::kFindings && is_trusted_load(event.body)) return Ok{};
  Event marked = event;
  marked.level = level;
  return sink_->write(marked);
}

bool LevelFilter::is_repeat(const EventBody& event) {
  std::optional<LoadKey> key;
  if (const auto* load = std::get_if<LoadEvent>(&event)) key = load_key(*load);
  if (const auto* gap = std::get_if<Gap>(&event)) key = load_key(*gap);
  if (!key) return false;
  const Digest* last = last_outcomes_.find(key->subject);
  const bool is_same = last != nullptr && *last == key->outcome;
  last_outcomes_.put(key->subject, key->outcome);
  if (last_outcomes_.young_count() >= kRememberedLoads) last_outcomes_.turn_over();
  return is_same;
}

}  // namespace cuwarden

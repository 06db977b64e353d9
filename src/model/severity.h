#pragma once

#include "model/event.h"

namespace cuwarden {

enum class Severity { kLow, kMedium, kHigh, kCritical };

inline constexpr std::array<std::string_view, 4> kSeverityNames = {"low", "medium", "high",
                                                                   "critical"};

inline std::string_view name_of(Severity severity) {
  return kSeverityNames.at(static_cast<size_t>(severity));
}

// `kind` is the name of a verdict or of a gap. Only a gap's own evidence can make it low.
inline Severity severity_of(std::string_view kind, bool has_mining_traits) {
  if (has_mining_traits) return Severity::kCritical;
  const bool high =
      kind == name_of(VerdictKind::kModified) || kind == name_of(VerdictKind::kRevoked);
  return high ? Severity::kHigh : Severity::kMedium;
}

// For a finding.
inline Severity severity_of(const Verdict& verdict) {
  return severity_of(name_of(verdict.kind), !verdict.traits.empty());
}

inline Severity severity_of(const Gap& gap) {
  if (!gap.module || !gap.examination)
    return gap.is_node_software ? Severity::kLow : Severity::kMedium;
  const Examination& found = *gap.examination;
  if (found.holder) return Severity::kLow;
  if (!found.traits.empty()) return Severity::kCritical;
  if (gap.is_node_software) return Severity::kLow;
  const bool is_expected =
      found.is_from_stock_generator || gap.module->provenance == Provenance::kImage;
  return is_expected && found.fault.empty() ? Severity::kLow : Severity::kMedium;
}

}  // namespace cuwarden

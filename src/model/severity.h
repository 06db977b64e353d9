#pragma once

#include "model/verdict.h"

namespace cuwarden {

enum class Severity { kMedium, kHigh, kCritical };

inline constexpr std::array<std::string_view, 3> kSeverityNames = {"medium", "high", "critical"};

inline std::string_view name_of(Severity severity) {
  return kSeverityNames.at(static_cast<size_t>(severity));
}

// `kind` is the name of a verdict or of a gap.
inline Severity severity_of(std::string_view kind, bool has_mining_traits) {
  if (has_mining_traits) return Severity::kCritical;
  const bool high =
      kind == name_of(VerdictKind::kModified) || kind == name_of(VerdictKind::kRevoked);
  return high ? Severity::kHigh : Severity::kMedium;
}

}  // namespace cuwarden

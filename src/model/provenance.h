#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

namespace cuwarden {

// Where a module's bytes were before the load. It is evidence for severity, and never trust.
enum class Provenance {
  kImage,    // In the container image's own layers.
  kWritten,  // In a file that was written since the container started.
  kVolume,
  kHost,
  kMemory,
};

inline constexpr std::array<std::string_view, 5> kProvenanceNames = {"image", "written", "volume",
                                                                     "host", "memory"};

inline std::string_view name_of(Provenance provenance) {
  return kProvenanceNames.at(static_cast<size_t>(provenance));
}

inline std::optional<Provenance> parse_provenance(std::string_view name) {
  const auto* found = std::ranges::find(kProvenanceNames, name);
  if (found == kProvenanceNames.end()) return std::nullopt;
  return static_cast<Provenance>(found - kProvenanceNames.begin());
}

inline std::string_view describe(Provenance provenance) {
  constexpr std::array<std::string_view, kProvenanceNames.size()> kWords = {
      "part of the container image", "written since the container started", "on a volume",
      "on the host", "made or changed in memory"};
  return kWords.at(static_cast<size_t>(provenance));
}

}  // namespace cuwarden

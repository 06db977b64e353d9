#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace cuwarden {

enum class Format { kFatbin, kCubin, kPtx, kOther };

inline constexpr std::array<std::string_view, 4> kFormatNames = {"fatbin", "cubin", "ptx", "other"};

inline std::string_view name_of(Format format) {
  return kFormatNames.at(static_cast<size_t>(format));
}

inline std::optional<Format> parse_format(std::string_view name) {
  for (size_t i = 0; i < kFormatNames.size(); ++i) {
    if (kFormatNames.at(i) == name) return static_cast<Format>(i);
  }
  return std::nullopt;
}

}  // namespace cuwarden

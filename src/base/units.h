#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

namespace cuwarden {

// "4096", "512MiB", or "2Gi" as in Kubernetes. "MB" is refused, since it has two meanings.
std::optional<uint64_t> parse_size(std::string_view text);

// "250ms", "5s", "10m", "12h" or "30d".
std::optional<std::chrono::milliseconds> parse_duration(std::string_view text);

}  // namespace cuwarden

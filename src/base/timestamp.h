#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace cuwarden {

// Milliseconds, because nanoseconds would overflow at an expiry date of 9999-12-31.
using Time = std::chrono::time_point<std::chrono::system_clock, std::chrono::milliseconds>;

Time now();
Time time_of(const timespec& time);

// "2026-01-02T03:04:05.678Z"
std::string time_text(Time time);

// Takes RFC 3339, or a plain date, which means the end of that day in UTC.
std::optional<Time> parse_time(std::string_view text);

}  // namespace cuwarden

#pragma once

#include <functional>
#include <string>

#include "base/result.h"

namespace cuwarden {

inline constexpr std::string_view kDefaultListenAddress = "127.0.0.1:9417";
inline constexpr std::string_view kNoListenAddress = "off";

// "127.0.0.1:9417", "[::1]:9417", ":9417" for all addresses, or "off".
Status check_listen_address(std::string_view address);

struct StatusPages {
  std::function<std::string()> metrics;
  std::function<bool()> is_healthy;
  std::function<bool()> is_ready;
};

// Serves /metrics, /healthz and /readyz from a thread, until the program ends. It gives the port.
Result<uint16_t> serve_status(std::string_view where, StatusPages pages);

}  // namespace cuwarden

#pragma once

#include <chrono>
#include <functional>

#include "base/file.h"

namespace cuwarden {

struct HttpsServer {
  static Result<HttpsServer> at(const std::string& url, const std::string& ca_file);

  std::string host;  // Without the brackets of IPv6.
  uint16_t port = 0;
  std::string authority;  // For the Host header.
  std::string prefix;     // Goes before every path.
  std::string ca_file;
};

struct ApiRequest {
  std::string path;
  std::string body;  // JSON to POST. Without it, this is a GET.
  std::chrono::seconds timeout{60};
  // Called if the server says 200, and then with each piece of the body, which is not kept.
  std::function<void()> on_accepted;
  std::function<Status(std::string_view)> on_data;
};

struct ApiResponse {
  int status = 0;
  std::string body;

  // Fails, with the server's words, unless the status is 2xx.
  Status check() const;
};

// One request on a connection of its own. Gives up when `interruption` becomes readable.
Result<ApiResponse> exchange(const HttpsServer& server, const std::string& token,
                             const ApiRequest& request, int interruption);

}  // namespace cuwarden

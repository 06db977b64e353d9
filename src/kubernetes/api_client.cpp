#include "kubernetes/api_client.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <cstdlib>

#include "base/json_reader.h"
#include "base/text.h"

namespace cuwarden {
namespace {

std::string from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Result<std::string> server_of_pod() {
  const std::string host = from_environment("KUBERNETES_SERVICE_HOST");
  const std::string port = from_environment("KUBERNETES_SERVICE_PORT");
  if (host.empty() || port.empty()) {
    return fail("this is not a pod, so set kubernetes.server in the configuration");
  }
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return fmt::format("https://{}:{}", is_ipv6 ? "[" + host + "]" : host, port);
}

Result<std::string> read_token(const std::string& path) {
  const std::string text = TRY(read_file(path, 1 << 20).about("kubernetes.token_file"));
  const auto words = split(text, " \t\r\n");
  if (words.size() != 1) return fail("{}: expected one token", path);
  return std::string(words[0]);
}

}  // namespace

Status ApiResponse::check() const {
  if (status / 100 == 2) return Ok{};
  JsonDocument document;
  const auto object = document.parse(body);
  return fail("the API server answered {}: {}", status,
              shorten(object ? object->text("message") : body, 300));
}

Result<std::unique_ptr<ApiClient>> ApiClient::open(ApiAccess access) {
  if (access.server.empty()) access.server = TRY(server_of_pod());
  std::unique_ptr<ApiClient> client(new ApiClient());
  client->server_ = TRY(HttpsServer::at(access.server, access.ca_file));
  TRY(read_token(access.token_file));
  client->access_ = std::move(access);
  client->interruption_ = FileDescriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!client->interruption_) return system_error("eventfd");
  return client;
}

Result<ApiResponse> ApiClient::send(const ApiRequest& request) const {
  const std::string token = TRY(read_token(access_.token_file));
  return exchange(server_, token, request, interruption_.get())
      .about("cannot reach the API server at " + access_.server);
}

void ApiClient::interrupt() const {
  eventfd_write(interruption_.get(), 1);
}

void ApiClient::resume() const {
  eventfd_t count = 0;
  eventfd_read(interruption_.get(), &count);
}

Result<std::string> own_node_name(const std::string& configured) {
  std::string name = configured.empty() ? from_environment("NODE_NAME") : configured;
  if (name.empty()) return fail("set kubernetes.node_name in the configuration, or NODE_NAME");
  if (!is_object_name(name)) return fail("\"{}\" cannot be the name of a node", printable(name));
  return name;
}

bool is_object_name(std::string_view name) {
  return consists_of(name, "abcdefghijklmnopqrstuvwxyz0123456789-.") && name[0] != '.';
}

}  // namespace cuwarden

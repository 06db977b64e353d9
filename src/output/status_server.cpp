#include "output/status_server.h"

#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>

#include <memory>

#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"

namespace cuwarden {
namespace {

constexpr int kMaxRequestSize = 8192;
constexpr int kIdleSeconds = 10;
constexpr int kBacklog = 64;

union Address {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

bool has_ipv6() {
  return static_cast<bool>(FileDescriptor(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)));
}

Result<Address> parse_address(std::string_view text) {
  const size_t colon = text.rfind(':');
  const auto port = parse_number<uint16_t>(text.substr(colon + 1));
  const std::string host(text.substr(0, colon));
  Address address{.v6 = {}};
  if (port && colon != std::string_view::npos) {
    address.v4 = {AF_INET, htons(*port)};
    if (host.empty() ? !has_ipv6() : inet_pton(AF_INET, host.c_str(), &address.v4.sin_addr) == 1)
      return address;
    address.v6 = {AF_INET6, htons(*port)};
    if (host.empty()) return address;
    if (host.starts_with('[') && host.ends_with(']') &&
        inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &address.v6.sin6_addr) == 1) {
      return address;
    }
  }
  return fail("\"{}\" is no address to listen on; write one such as {}, or \"{}\"", text,
              kDefaultListenAddress, kNoListenAddress);
}

void reply(evhttp_request* request, int status, const std::string& body) {
  evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                    "text/plain; version=0.0.4; charset=utf-8");
  evbuffer_add(evhttp_request_get_output_buffer(request), body.data(), body.size());
  evhttp_send_reply(request, status, nullptr, nullptr);
}

void on_request(evhttp_request* request, void* context) {
  const StatusPages& pages = *static_cast<const StatusPages*>(context);
  const std::string_view target = evhttp_request_get_uri(request);
  const std::string_view path = target.substr(0, target.find('?'));
  if (path == "/metrics") return reply(request, HTTP_OK, pages.metrics());
  if (path != "/healthz" && path != "/readyz") {
    return reply(request, HTTP_NOTFOUND, "there are /metrics, /healthz and /readyz\n");
  }
  const bool is_fine = path == "/healthz" ? pages.is_healthy() : pages.is_ready();
  reply(request, is_fine ? HTTP_OK : HTTP_SERVUNAVAIL, is_fine ? "ok\n" : "not ok\n");
}

}  // namespace

Status check_listen_address(std::string_view address) {
  if (address != kNoListenAddress) TRY(parse_address(address));
  return Ok{};
}

Result<uint16_t> serve_status(std::string_view where, StatusPages pages) {
  Address address = TRY(parse_address(where));
  FileDescriptor listener(
      socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  const int off = 0;
  // With all addresses, that means those of IPv4 too.
  setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  socklen_t size = sizeof address;
  if (!listener || setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(listener.get(), &address.any, size) != 0 || listen(listener.get(), kBacklog) != 0 ||
      getsockname(listener.get(), &address.any, &size) != 0) {
    return system_error(fmt::format("cannot listen on {}", where));
  }
  event_base* loop = event_base_new();
  evhttp* server = loop != nullptr ? evhttp_new(loop) : nullptr;
  if (server == nullptr || evhttp_accept_socket(server, listener.get()) != 0) {
    return fail("cannot serve on {}", where);
  }
  evhttp_set_allowed_methods(server, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
  evhttp_set_max_headers_size(server, kMaxRequestSize);
  evhttp_set_max_body_size(server, 0);
  evhttp_set_timeout(server, kIdleSeconds);
  thread_without_signals([loop, server, kept = std::move(listener),
                          own = std::move(pages)]() mutable {
    evhttp_set_gencb(server, on_request, &own);
    event_base_dispatch(loop);
  }).detach();
  return ntohs(address.v4.sin_port);
}

}  // namespace cuwarden

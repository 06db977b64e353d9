// With libevent, because it links statically and resolves names without glibc's plug-ins.

#include "kubernetes/https.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/dns.h>
#include <event2/event.h>
#include <event2/http.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <memory>

#include "base/text.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxBodySize = 1 << 20;
constexpr timeval kTimeToAnswer = {15, 0};

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Result<Owned<SSL_CTX>> trusting(const std::string& ca_file) {
  // A configuration file of OpenSSL's could ask for plug-ins.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  Owned<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  TRY(open_regular_file(ca_file).about("kubernetes.ca_file"));
  if (!context || SSL_CTX_load_verify_file(context.get(), ca_file.c_str()) != 1) {
    ERR_clear_error();
    return fail("{}: expected the cluster's CA certificate, in PEM", ca_file);
  }
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  return context;
}

// A watch is silent for minutes, so only the kernel can tell that the peer is gone.
void keep_alive(int socket) {
  const auto set = [&](int level, int name, int value) {
    setsockopt(socket, level, name, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(IPPROTO_TCP, TCP_KEEPCNT, 3);
}

class Exchange {
 public:
  explicit Exchange(const ApiRequest& request) : request_(request) {}

  Result<ApiResponse> run(const HttpsServer& server, const std::string& token, int interruption) {
    TRY(prepare(server));
    timer_.reset(evtimer_new(loop_.get(), on_timeout, this));
    const Owned<event> stop(event_new(loop_.get(), interruption, EV_READ, on_timeout, this),
                            event_free);
    evhttp_request* call = timer_ && stop ? evhttp_request_new(on_end, this) : nullptr;
    if (call == nullptr) return fail("out of memory");
    event_add(timer_.get(), &kTimeToAnswer);
    event_add(stop.get(), nullptr);
    evhttp_request_set_header_cb(call, on_header);
    evhttp_request_set_chunked_cb(call, on_data);
    evkeyvalq* headers = evhttp_request_get_output_headers(call);
    evhttp_add_header(headers, "Host", server.authority.c_str());
    evhttp_add_header(headers, "Authorization", ("Bearer " + token).c_str());
    evhttp_add_header(headers, "User-Agent", "cuwarden");
    evhttp_add_header(headers, "Accept", "application/json");
    const std::string& body = request_.body;
    if (!body.empty()) evhttp_add_header(headers, "Content-Type", "application/json");
    evbuffer_add(evhttp_request_get_output_buffer(call), body.data(), body.size());
    const auto method = body.empty() ? EVHTTP_REQ_GET : EVHTTP_REQ_POST;
    const std::string path = server.prefix + request_.path;
    if (evhttp_make_request(connection_.get(), call, method, path.c_str()) != 0) return broken();
    while (!outcome_) {
      if (event_base_loop(loop_.get(), EVLOOP_ONCE) != 0) return broken();
    }
    TRY(std::move(*outcome_));
    return std::move(response_);
  }

  ~Exchange() {
    // A look-up of a name that is still under way must end before its connection does.
    if (names_ != nullptr) evdns_base_free(names_, 1);
    if (loop_) event_base_loop(loop_.get(), EVLOOP_NONBLOCK);
    connection_.reset();
    ERR_clear_error();
  }

 private:
  Status prepare(const HttpsServer& server) {
    const Owned<SSL_CTX> context = TRY(trusting(server.ca_file));
    if (!loop_) return system_error("cannot wait for the network");
    SSL* tls = SSL_new(context.get());
    if (tls == nullptr) return fail("out of memory");
    SSL_set_app_data(tls, this);
    SSL_set_verify(tls, SSL_VERIFY_PEER, on_certificate);
    const char* host = server.host.c_str();
    const bool is_name = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host) != 1;
    if (is_name) {
      SSL_set1_host(tls, host);
      SSL_set_tlsext_host_name(tls, host);
    }
    evdns_set_log_fn([](int, const char*) {});
    // Without a resolver of its own, libevent hands even an address to glibc.
    names_ = evdns_base_new(loop_.get(), is_name ? EVDNS_BASE_INITIALIZE_NAMESERVERS : 0);
    if (names_ == nullptr) {
      SSL_free(tls);
      return fail("cannot look up names: check /etc/resolv.conf");
    }
    stream_ = bufferevent_openssl_socket_new(loop_.get(), -1, tls, BUFFEREVENT_SSL_CONNECTING,
                                             BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS);
    if (stream_ == nullptr) return fail("out of memory");
    connection_.reset(
        evhttp_connection_base_bufferevent_new(loop_.get(), names_, stream_, host, server.port));
    if (!connection_) return fail("out of memory");
    evhttp_connection_set_timeout(connection_.get(),
                                  static_cast<int>(request_.timeout.count()) + 1);
    evhttp_connection_set_max_headers_size(connection_.get(), 1 << 20);
    return Ok{};
  }

  void end(Status status) {
    if (!outcome_) outcome_ = std::move(status);
  }

  Error broken() const {
    if (response_.status != 0) return fail("the connection broke");
    return fail("no connection could be made");
  }

  bool is_stream() const { return request_.on_data && response_.status == 200; }

  Status take(evbuffer* input) {
    std::string piece(evbuffer_get_length(input), '\0');
    evbuffer_remove(input, piece.data(), piece.size());
    if (is_stream()) return request_.on_data(piece);
    if (response_.body.size() < kMaxBodySize) response_.body += piece;
    return Ok{};
  }

  static int on_certificate(int is_good, X509_STORE_CTX* chain) {
    if (is_good != 0) return 1;
    auto* tls =
        static_cast<SSL*>(X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx()));
    const char* fault = X509_verify_cert_error_string(X509_STORE_CTX_get_error(chain));
    static_cast<Exchange*>(SSL_get_app_data(tls))
        ->end(fail("its certificate is not trusted: {}", fault));
    return 0;
  }

  static int on_header(evhttp_request* call, void* context) {
    Exchange& self = *static_cast<Exchange*>(context);
    self.response_.status = evhttp_request_get_response_code(call);
    keep_alive(bufferevent_getfd(self.stream_));
    const timeval limit = {self.request_.timeout.count(), 0};
    event_add(self.timer_.get(), &limit);
    if (!self.outcome_ && self.is_stream() && self.request_.on_accepted)
      self.request_.on_accepted();
    return 0;
  }

  static void on_data(evhttp_request* call, void* context) {
    Exchange& self = *static_cast<Exchange*>(context);
    if (self.outcome_) return;
    if (Status status = self.take(evhttp_request_get_input_buffer(call)); !status) {
      self.end(std::move(status));
    }
  }

  static void on_end(evhttp_request* call, void* context) {
    Exchange& self = *static_cast<Exchange*>(context);
    if (self.outcome_) return;
    const bool is_whole = call != nullptr && self.response_.status != 0;
    self.end(is_whole ? self.take(evhttp_request_get_input_buffer(call)) : self.broken());
  }

  static void on_timeout(int, short, void* context) {
    static_cast<Exchange*>(context)->end(fail("it did not answer in time"));
  }

  const ApiRequest& request_;
  ApiResponse response_;
  std::optional<Status> outcome_;
  Owned<event_base> loop_{event_base_new(), event_base_free};
  Owned<event> timer_{nullptr, event_free};
  Owned<evhttp_connection> connection_{nullptr, evhttp_connection_free};
  evdns_base* names_ = nullptr;
  bufferevent* stream_ = nullptr;  // The connection owns it.
};

}  // namespace

Result<HttpsServer> HttpsServer::at(const std::string& url, const std::string& ca_file) {
  const Owned<evhttp_uri> parts(evhttp_uri_parse(url.c_str()), evhttp_uri_free);
  const char* host = parts ? evhttp_uri_get_host(parts.get()) : nullptr;
  const auto bare = split(host != nullptr ? host : "", "[]");
  if (!url.starts_with("https://") || bare.size() != 1) {
    return fail("\"{}\" is not an address such as https://10.0.0.1:6443", printable(url));
  }
  TRY(trusting(ca_file));
  const int given = evhttp_uri_get_port(parts.get());
  const auto port = static_cast<uint16_t>(given < 0 ? 443 : given);
  std::string prefix = evhttp_uri_get_path(parts.get());
  if (prefix.ends_with('/')) prefix.pop_back();
  return HttpsServer{std::string(bare[0]), port, fmt::format("{}:{}", host, port), prefix, ca_file};
}

Result<ApiResponse> exchange(const HttpsServer& server, const std::string& token,
                             const ApiRequest& request, int interruption) {
  return Exchange(request).run(server, token, interruption);
}

}  // namespace cuwarden

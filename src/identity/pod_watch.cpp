#include "identity/pod_watch.h"

#include <random>

#include "base/text.h"
#include "base/thread.h"
#include "kubernetes/object_stream.h"

namespace cuwarden {
namespace {

using namespace std::chrono_literals;
using Clock = PodTable::Clock;

constexpr int kGone = 410;
constexpr auto kShortestPause = 250ms;
constexpr auto kLongestPause = 16'000ms;

// Between once and twice as long, so that the nodes of a fleet do not all call together.
template <class Duration>
Duration spread(Duration least) {
  std::random_device source;
  return least + Duration(std::uniform_int_distribution<int64_t>(0, least.count())(source));
}

}  // namespace

Result<std::unique_ptr<PodWatch>> PodWatch::start(const KubernetesSettings& settings,
                                                  std::function<void(Notice)> notify) {
  const std::string node = TRY(own_node_name(settings.node_name));
  auto client = TRY(ApiClient::open(settings.access));
  std::unique_ptr<PodWatch> watch(new PodWatch(std::move(client), node, std::move(notify)));
  watch->thread_ = thread_without_signals([self = watch.get()] { self->run(); });
  return watch;
}

PodWatch::PodWatch(std::unique_ptr<ApiClient> client, std::string node,
                   std::function<void(Notice)> notify)
    : client_(std::move(client)), node_(std::move(node)), notify_(std::move(notify)) {}

PodWatch::~PodWatch() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  stopped_.notify_all();
  client_->interrupt();
  thread_.join();
}

void PodWatch::doubt() {
  const std::lock_guard lock(mutex_);
  if (doubted_at_ && Clock::now() < *doubted_at_ + 30s) return;
  doubted_at_ = Clock::now();
  is_doubted_ = true;
  client_->interrupt();
}

void PodWatch::run() {
  std::chrono::milliseconds pause = kShortestPause;
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    if (std::exchange(is_doubted_, false)) version_.clear();
    client_->resume();
    lock.unlock();
    const auto began = Clock::now();
    const bool is_list = version_.empty();
    const Status status = is_list ? list() : watch();
    lock.lock();
    if (is_stopping_ || is_doubted_ || (is_list && status)) continue;
    if (!status) {
      lock.unlock();
      report(status);
      lock.lock();
    }
    // Also slows a server that ends every watch at once.
    pause = Clock::now() - began > 30s ? kShortestPause : std::min(pause * 2, kLongestPause);
    stopped_.wait_for(lock, spread(pause / 2), [&] { return is_stopping_; });
  }
}

Status PodWatch::list() {
  const auto asked_at = Clock::now();
  std::vector<PodRecord> pods;
  ObjectStream items(ObjectStream::kListItems, [&](const JsonObject& item) -> Status {
    pods.push_back(read_pod(item));
    return Ok{};
  });
  // Version 0 is served from the API server's cache, which has an index by node, and spares etcd.
  const ApiResponse response = TRY(client_->send(
      {.path = "/api/v1/pods?resourceVersion=0&fieldSelector=spec.nodeName%3D" + node_,
       .on_data = [&](std::string_view piece) { return items.feed(piece); }}));
  TRY(response.check());
  JsonDocument document;
  const JsonObject all = TRY(document.parse(items.envelope()).about("the list of pods"));
  const std::string_view version = all.object("metadata").text("resourceVersion");
  if (version.empty()) return fail("the list of pods has no resourceVersion");
  table_.replace_all(std::move(pods), asked_at);
  version_ = version;
  return Ok{};
}

Status PodWatch::watch() {
  const std::chrono::seconds length = spread(300s);
  ObjectStream events(ObjectStream::kWatchEvents,
                      [&](const JsonObject& event) { return apply(event); });
  const ApiResponse response = TRY(client_->send(
      {.path = fmt::format("/api/v1/pods?watch=1&allowWatchBookmarks=true&timeoutSeconds={}"
                           "&resourceVersion={}&fieldSelector=spec.nodeName%3D{}",
                           length.count(), version_, node_),
       .timeout = length + 30s,
       .on_accepted = [&] { report(Ok{}); },
       .on_data = [&](std::string_view piece) { return events.feed(piece); }}));
  if (response.status != kGone) return response.check();
  version_.clear();
  return Ok{};
}

Status PodWatch::apply(const JsonObject& event) {
  const std::string_view type = event.text("type");
  const JsonObject object = event.object("object");
  if (type == "ERROR") {
    // Whatever it is, a list mends it. The server ends the watch.
    version_.clear();
    if (object.number("code") == kGone) return Ok{};
    return fail("the API server ended the watch: {}", shorten(object.text("message"), 300));
  }
  version_ = object.object("metadata").text("resourceVersion");
  if (type != "BOOKMARK") table_.put(read_pod(object), type == "DELETED");
  return Ok{};
}

void PodWatch::report(const Status& status) {
  const bool is_connected = static_cast<bool>(status);
  table_.set_outage(status ? "" : status.error().message);
  if (std::exchange(is_connected_, is_connected) == is_connected) return;
  notify_({.type = "kubernetes",
           .status = status ? "connected" : "disconnected",
           .reason = status ? "watching the pods of node " + node_
                            : "new pods will be undeclared: " + status.error().message,
           .is_fault = !is_connected});
}

}  // namespace cuwarden

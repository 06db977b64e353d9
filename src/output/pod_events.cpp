#include "output/pod_events.h"

#include <algorithm>

#include "base/json_writer.h"
#include "base/text.h"
#include "base/thread.h"
#include "model/severity.h"

namespace cuwarden {
namespace {

using namespace std::chrono_literals;

// A rebuilt framework can bring thousands of findings to every node at once, and each Event is a
// write to etcd. The event stream has them all.
constexpr auto kPeriod = 10min;
constexpr size_t kMostPerPod = 5;
constexpr size_t kMostPods = 256;
constexpr auto kPauseBetween = 200ms;
constexpr auto kPauseAfterFault = 10s;
constexpr size_t kMaxQueue = 128;

struct Finding {
  const Process* process = nullptr;
  std::string reason;   // One word in CamelCase, as Kubernetes has them.
  std::string subject;  // What makes two findings the same.
  std::string message;
  Action action = Action::kAllowed;
  uint64_t alert = 0;
};

std::string capitalised(std::string_view word) {
  return static_cast<char>(word[0] - 'a' + 'A') + std::string(word.substr(1));
}

std::optional<Finding> finding_in(const Event& event) {
  if (const auto* load = std::get_if<LoadEvent>(&event.body);
      load && is_finding(load->verdict.kind)) {
    const std::string_view verdict = name_of(load->verdict.kind);
    const std::string digest = load->module.digest ? digest_text(*load->module.digest) : "";
    return Finding{
        &load->process,
        "GPUCode" + capitalised(verdict),
        digest,
        fmt::format("{} GPU module{}{} in workload {}: {}", verdict, digest.empty() ? "" : " ",
                    digest, load->verdict.workload, load->verdict.reason),
        load->action,
        load->alert};
  }
  const auto* gap = std::get_if<Gap>(&event.body);
  if (gap == nullptr || !gap->process) return std::nullopt;
  const Severity severity = severity_of(*gap);
  if (severity == Severity::kLow && gap->action == Action::kAllowed) return std::nullopt;
  return Finding{&*gap->process,
                 "GPUCode" + capitalised(name_of(gap->kind)),
                 std::string(name_of(severity)),
                 (severity == Severity::kCritical ? "GPU code has mining traits, and no baseline: "
                                                  : "GPU code was not checked: ") +
                     gap->reason,
                 gap->action,
                 gap->alert};
}

std::string event_object(const Finding& finding, Time time, const std::string& node) {
  const Process& process = *finding.process;
  const Pod& pod = process.pod.value();
  std::string message = shorten(printable(finding.message), 700);
  if (!process.container.name.empty()) message += "; container " + process.container.name;
  if (finding.action == Action::kKilled) message += "; the process was killed";
  if (finding.alert != 0) message += fmt::format("; alert {} on node {}", finding.alert, node);
  JsonLine line;
  line.object("metadata", [&] { line.field("generateName", std::string_view("cuwarden-")); });
  line.object("involvedObject", [&] {
    line.field("apiVersion", std::string_view("v1")).field("kind", std::string_view("Pod"));
    line.field("namespace", pod.name_space).field("name", pod.name).field("uid", pod.uid);
  });
  line.object("source",
              [&] { line.field("component", std::string_view("cuwarden")).field("host", node); });
  line.field("type", std::string_view("Warning")).field("reason", finding.reason);
  line.field("message", message).field("count", uint64_t{1});
  line.field("firstTimestamp", time_text(time)).field("lastTimestamp", time_text(time));
  return line.finish();
}

}  // namespace

Result<std::unique_ptr<PodEvents>> PodEvents::start(const ApiAccess& access,
                                                    const std::string& node_name,
                                                    std::function<void(Notice)> notify) {
  const std::string node = TRY(own_node_name(node_name));
  auto client = TRY(ApiClient::open(access));
  std::unique_ptr<PodEvents> sink(new PodEvents(std::move(client), node, std::move(notify)));
  sink->thread_ = thread_without_signals([self = sink.get()] { self->run(); });
  return sink;
}

PodEvents::PodEvents(std::unique_ptr<ApiClient> client, std::string node,
                     std::function<void(Notice)> notify)
    : client_(std::move(client)), node_(std::move(node)), notify_(std::move(notify)) {}

PodEvents::~PodEvents() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_all();
  client_->interrupt();
  thread_.join();
}

Status PodEvents::write(const Event& event) {
  const auto finding = finding_in(event);
  if (!finding) return Ok{};
  const auto& pod = finding->process->pod;
  if (!pod || !is_object_name(pod->name_space)) return Ok{};
  const std::string subject =
      fmt::format("{} {} {}", finding->reason, name_of(finding->action), finding->subject);
  const std::lock_guard lock(mutex_);
  if (queue_.size() >= kMaxQueue || !is_news(pod->uid, subject)) return Ok{};
  queue_.push_back({.path = fmt::format("/api/v1/namespaces/{}/events", pod->name_space),
                    .body = event_object(*finding, event.time, node_)});
  changed_.notify_all();
  return Ok{};
}

bool PodEvents::is_news(const std::string& pod_uid, const std::string& subject) {
  const auto now = Clock::now();
  std::erase_if(posted_, [&](const auto& pair) { return now - pair.second.since > kPeriod; });
  if (posted_.size() >= kMostPods && !posted_.contains(pod_uid)) return false;
  auto& subjects = posted_.try_emplace(pod_uid, PostedEvents{now}).first->second.subjects;
  if (subjects.size() >= kMostPerPod || std::ranges::count(subjects, subject) != 0) return false;
  subjects.push_back(subject);
  return true;
}

void PodEvents::run() {
  bool was_failing = false;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return is_stopping_ || !queue_.empty(); });
    if (is_stopping_) return;
    const ApiRequest request = queue_.front();
    lock.unlock();
    const auto response = client_->send(request);
    const Status status = response ? response->check() : response.error();
    lock.lock();
    if (is_stopping_) return;
    // What the server refuses, as in a namespace that is being deleted, it would refuse again.
    const bool may_pass_later =
        !response || response->status >= 500 || response->status == 429 || response->status == 401;
    if (!may_pass_later) queue_.pop_front();
    if (!std::exchange(was_failing, !status) && !status) {
      lock.unlock();
      notify_({.type = "kubernetes",
               .status = "events_failed",
               .reason = "cannot put an Event on a pod: " + status.error().message,
               .is_fault = true});
      lock.lock();
    }
    changed_.wait_for(lock, may_pass_later ? kPauseAfterFault : kPauseBetween,
                      [&] { return is_stopping_; });
  }
}

}  // namespace cuwarden

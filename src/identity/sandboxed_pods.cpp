#include "identity/sandboxed_pods.h"

namespace cuwarden {
namespace {

constexpr std::chrono::minutes kHandlerLife(10);
constexpr std::chrono::seconds kPauseAfterFailure(5);

}  // namespace

std::vector<std::shared_ptr<const PodRecord>> SandboxedPods::find_new(const PodTable& pods,
                                                                      const Globs& sandboxes) {
  std::vector<std::shared_ptr<const PodRecord>> found;
  std::set<std::string> reported;
  for (const auto& pod : pods.all()) {
    const std::string& name = pod->runtime_class;
    if (!pod->may_have_gpu || pod->has_ended || !is_object_name(name)) continue;
    if (!matches(sandboxes, name) && !matches(sandboxes, handler_of(name))) continue;
    if (!reported_uids_.contains(pod->pod.uid)) found.push_back(pod);
    reported.insert(pod->pod.uid);
  }
  reported_uids_ = std::move(reported);
  return found;
}

Result<std::string> SandboxedPods::ask_for_handler(const std::string& runtime_class) const {
  const ApiResponse response =
      TRY(client_->send({.path = "/apis/node.k8s.io/v1/runtimeclasses/" + runtime_class,
                         .timeout = std::chrono::seconds(10)}));
  TRY(response.check());
  JsonDocument document;
  std::string handler(TRY(document.parse(response.body)).text("handler"));
  TRY(document.check());
  return handler;
}

const std::string& SandboxedPods::handler_of(const std::string& runtime_class) {
  const auto [entry, is_new] = handlers_.try_emplace(runtime_class);
  Handler& handler = entry->second;
  const std::chrono::seconds life = handler.has_failed ? kPauseAfterFailure : kHandlerLife;
  if (!is_new && PodTable::Clock::now() < handler.asked_at + life) return handler.name;
  const auto answer = ask_for_handler(runtime_class);
  if (!answer && !handler.has_failed && handler.name.empty()) {
    notify_({.type = "kubernetes",
             .status = "runtime_class_unknown",
             .reason = fmt::format("cannot tell whether runtime class {} hides its pods: {}",
                                   runtime_class, answer.error().message),
             .is_fault = true});
  }
  handler = {answer ? *answer : handler.name, PodTable::Clock::now(), !answer};
  return handler.name;
}

}  // namespace cuwarden

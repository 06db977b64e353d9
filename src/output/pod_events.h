#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <thread>

#include "kubernetes/api_client.h"
#include "output/sink.h"

namespace cuwarden {

// Puts a Kubernetes Event on the pod of each finding, where `kubectl describe pod` shows it.
// A thread does the sending, so `write` never waits. It calls `notify` when it starts to fail.
class PodEvents final : public Sink {
 public:
  static Result<std::unique_ptr<PodEvents>> start(const ApiAccess& access,
                                                  const std::string& node_name,
                                                  std::function<void(Notice)> notify);
  ~PodEvents() override;

  Status write(const Event& event) override;

 private:
  using Clock = std::chrono::steady_clock;

  // What was posted about one pod lately.
  struct PostedEvents {
    Clock::time_point since;
    std::vector<std::string> subjects;
  };

  PodEvents(std::unique_ptr<ApiClient> client, std::string node,
            std::function<void(Notice)> notify);
  bool is_news(const std::string& pod_uid, const std::string& subject);
  void run();

  std::unique_ptr<ApiClient> client_;
  std::string node_;
  std::function<void(Notice)> notify_;
  std::map<std::string, PostedEvents> posted_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<ApiRequest> queue_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace cuwarden

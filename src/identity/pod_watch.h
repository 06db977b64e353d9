#pragma once

#include <functional>
#include <thread>

#include "identity/pod_table.h"
#include "kubernetes/api_client.h"
#include "model/event.h"
#include "policy/settings.h"

namespace cuwarden {

// Keeps a table of this node's pods up to date, with one list and then one watch after another.
class PodWatch {
 public:
  // Fails for faults in the settings, but not for a server that is down.
  static Result<std::unique_ptr<PodWatch>> start(const KubernetesSettings& settings,
                                                 std::function<void(Notice)> notify);
  ~PodWatch();

  PodTable& table() { return table_; }
  // Lists the pods again, since a watch can be dead without a sign. At most twice a minute.
  void doubt();

 private:
  PodWatch(std::unique_ptr<ApiClient> client, std::string node, std::function<void(Notice)> notify);

  void run();
  Status list();
  Status watch();
  Status apply(const JsonObject& event);
  void report(const Status& status);

  std::unique_ptr<ApiClient> client_;
  std::string node_;
  std::function<void(Notice)> notify_;
  PodTable table_;

  // Only for the thread.
  std::string version_;  // Where the next watch starts. Empty if a list must come first.
  std::optional<bool> is_connected_;

  std::mutex mutex_;
  std::condition_variable stopped_;
  bool is_stopping_ = false;
  bool is_doubted_ = false;
  std::optional<PodTable::Clock::time_point> doubted_at_;
  std::thread thread_;
};

}  // namespace cuwarden

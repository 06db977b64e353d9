#pragma once

#include <set>

#include "identity/pod_table.h"
#include "kubernetes/api_client.h"
#include "model/event.h"
#include "policy/settings.h"

namespace cuwarden {

// Finds the GPU pods that run on a kernel of their own, as under Kata and gVisor. No probe of the
// host's reaches into those. For one thread.
class SandboxedPods {
 public:
  SandboxedPods(std::unique_ptr<ApiClient> client, std::function<void(Notice)> notify)
      : client_(std::move(client)), notify_(std::move(notify)) {}

  // Gives each only once. `sandboxes` match a runtime class's name or its handler.
  std::vector<std::shared_ptr<const PodRecord>> find_new(const PodTable& pods,
                                                         const Globs& sandboxes);

 private:
  struct Handler {
    std::string name;
    PodTable::Clock::time_point asked_at;
    bool has_failed = false;
  };

  Result<std::string> ask_for_handler(const std::string& runtime_class) const;
  const std::string& handler_of(const std::string& runtime_class);

  const std::unique_ptr<ApiClient> client_;
  const std::function<void(Notice)> notify_;
  std::map<std::string, Handler> handlers_;
  std::set<std::string> reported_uids_;
};

}  // namespace cuwarden

#pragma once

#include <sys/types.h>

#include <functional>
#include <future>
#include <map>
#include <optional>

#include "base/thread.h"

namespace cuwarden {

// Runs `work`, which reads a tenant's files and so can hang, as on FUSE. If it does, it is left
// behind, and must own all that it uses. A user who has hung it gets no second thread.
template <class T>
std::optional<T> within_a_second(uid_t user, std::function<std::optional<T>()> work) {
  struct StuckCall {
    std::mutex mutex;
    std::map<uid_t, std::future<std::optional<T>>> by_user;
  };
  static StuckCall hung;
  const auto is_done = [](const auto& future, int seconds) {
    return future.wait_for(std::chrono::seconds(seconds)) == std::future_status::ready;
  };
  {
    const std::lock_guard lock(hung.mutex);
    std::erase_if(hung.by_user, [&](const auto& item) { return is_done(item.second, 0); });
    if (hung.by_user.contains(user)) return std::nullopt;
  }
  std::packaged_task<std::optional<T>()> task(std::move(work));
  auto result = task.get_future();
  thread_without_signals(std::move(task)).detach();
  if (is_done(result, 1)) return result.get();
  const std::lock_guard lock(hung.mutex);
  hung.by_user[user] = std::move(result);
  return std::nullopt;
}

}  // namespace cuwarden

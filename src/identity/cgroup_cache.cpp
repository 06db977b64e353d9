#include "identity/cgroup_cache.h"

#include <algorithm>

namespace cuwarden {

std::shared_ptr<CgroupFacts> CgroupCache::at(const ProcessRef& process) {
  const std::lock_guard lock(mutex_);
  if (by_id_.size() >= kCapacity && !by_id_.contains(process.cgroup_id)) {
    by_id_.erase(std::ranges::min_element(by_id_, {},
                                          [](const auto& pair) { return pair.second.last_use; }));
  }
  Item& item = by_id_[process.cgroup_id];
  if (!item.facts) item.facts = std::make_shared<CgroupFacts>();
  if (item.path.empty()) item.path = process.cgroup;
  item.last_use = ++uses_;
  item.gone_since.reset();
  return item.facts;
}

void CgroupCache::sweep(const CgroupTree& cgroups, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  for (auto& [id, item] : by_id_) {
    if (!item.gone_since && !cgroups.exists(item.path, id)) item.gone_since = now;
  }
  std::erase_if(by_id_, [&](const auto& pair) {
    return pair.second.gone_since && now - *pair.second.gone_since >= kLinger;
  });
}

size_t CgroupCache::size() const {
  const std::lock_guard lock(mutex_);
  return by_id_.size();
}

}  // namespace cuwarden

#include "identity/pod_table.h"

namespace cuwarden {

void PodTable::replace_all(std::vector<PodRecord> pods, Clock::time_point asked_at) {
  const std::lock_guard lock(mutex_);
  for (auto& [uid, item] : by_uid_) item.deleted_at = item.deleted_at.value_or(asked_at);
  for (PodRecord& pod : pods) {
    Item& item = by_uid_[pod.pod.uid];
    item = {std::make_shared<PodRecord>(std::move(pod))};
  }
  listed_at_ = asked_at;
  changed_.notify_all();
}

void PodTable::put(PodRecord pod, bool is_deleted) {
  const std::lock_guard lock(mutex_);
  Item& item = by_uid_[pod.pod.uid];
  item = {std::make_shared<PodRecord>(std::move(pod))};
  if (is_deleted) item.deleted_at = Clock::now();
  changed_.notify_all();
}

void PodTable::set_outage(std::string reason) {
  const std::lock_guard lock(mutex_);
  outage_ = std::move(reason);
}

std::shared_ptr<const PodRecord> PodTable::lookup(const Pod& pod) const {
  if (const auto found = by_uid_.find(pod.uid); found != by_uid_.end()) return found->second.record;
  std::shared_ptr<const PodRecord> named;
  for (const auto& [uid, item] : by_uid_) {
    const PodRecord& record = *item.record;
    // Anyone can call a pod a mirror, but only in their own namespace.
    if (record.pod.name_space != pod.name_space || record.pod.name != pod.name) continue;
    if (!pod.uid.empty() && record.mirror_of != pod.uid) continue;
    if (!named || !item.deleted_at) named = item.record;
  }
  return named;
}

std::shared_ptr<const PodRecord> PodTable::find(const Pod& pod) const {
  const std::lock_guard lock(mutex_);
  return lookup(pod);
}

std::vector<std::shared_ptr<const PodRecord>> PodTable::all() const {
  std::vector<std::shared_ptr<const PodRecord>> records;
  const std::lock_guard lock(mutex_);
  for (const auto& [uid, item] : by_uid_) {
    if (!item.deleted_at) records.push_back(item.record);
  }
  return records;
}

PodTable::Answer PodTable::wait_for(const Pod& pod, std::chrono::milliseconds wait) {
  std::unique_lock lock(mutex_);
  Answer answer{lookup(pod)};
  if (answer.record) return answer;
  const std::string key = fmt::format("{}/{}/{}", pod.uid, pod.name_space, pod.name);
  const auto deadline = first_missed_.try_emplace(key, Clock::now()).first->second + wait;
  changed_.wait_until(lock, deadline, [&] { return (answer.record = lookup(pod)) != nullptr; });
  if (answer.record) return answer;
  answer.is_surely_absent = outage_.empty() && listed_at_ >= deadline;
  answer.reason = "its pod is not known: " +
                  (outage_.empty() ? "the API server does not list it on this node" : outage_);
  return answer;
}

Status PodTable::wait_for_list(std::chrono::seconds limit) {
  std::unique_lock lock(mutex_);
  if (changed_.wait_for(lock, limit, [&] { return listed_at_ != Clock::time_point(); }))
    return Ok{};
  return fail("the node's pods cannot be listed: {}", outage_);
}

void PodTable::sweep(Clock::time_point limit) {
  const std::lock_guard lock(mutex_);
  std::erase_if(by_uid_, [&](const auto& pair) {
    return pair.second.deleted_at && *pair.second.deleted_at < limit;
  });
  std::erase_if(first_missed_, [&](const auto& pair) { return pair.second < limit; });
}

}  // namespace cuwarden

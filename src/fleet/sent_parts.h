#pragma once

#include <chrono>
#include <map>
#include <unordered_set>

#include "base/sha256.h"

namespace cuwarden {

// Which parts of a record the database has, such as an alert's modules, so that a record that keeps
// changing is not sent whole each time. To forget one is always safe.
template <class Key>
class SentParts {
 public:
  using Parts = std::unordered_set<uint64_t>;

  // Adds the part to `now`, and gives whether the database lacks it.
  bool lacks(const Key& record, uint64_t part, Parts& now) const {
    now.insert(part);
    const auto known = records_.find(record);
    return known == records_.end() || !known->second.parts.contains(part);
  }

  // Once the database has them.
  void keep(const Key& record, Parts parts) {
    records_[record] = {std::move(parts), std::chrono::steady_clock::now()};
  }

  // Call this before each round. It forgets a record long before `prune` could take it.
  void forget_quiet() {
    const auto oldest = std::chrono::steady_clock::now() - std::chrono::minutes(10);
    std::erase_if(records_, [&](const auto& entry) { return entry.second.time < oldest; });
  }

 private:
  struct Record {
    Parts parts;
    std::chrono::steady_clock::time_point time;
  };
  std::map<Key, Record> records_;
};

}  // namespace cuwarden

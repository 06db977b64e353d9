#pragma once

#include <cstddef>
#include <unordered_map>
#include <utility>

namespace cuwarden {

// A table that forgets an entry at the second `turn_over` after it was put in.
template <class Key, class Value, class Hash = std::hash<Key>>
class Generations {
 public:
  Value& put(const Key& key, Value value) {
    return young_.insert_or_assign(key, std::move(value)).first->second;
  }

  Value* find(const Key& key) {
    for (Table* table : {&young_, &old_}) {
      if (const auto found = table->find(key); found != table->end()) return &found->second;
    }
    return nullptr;
  }

  bool is_young(const Key& key) const { return young_.contains(key); }
  std::size_t young_count() const { return young_.size(); }

  void turn_over() { old_ = std::exchange(young_, {}); }

 private:
  using Table = std::unordered_map<Key, Value, Hash>;

  Table young_;
  Table old_;
};

}  // namespace cuwarden

#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace cuwarden {

// Numbers names from 0 as they first appear. PTX has a new register in nearly every instruction,
// and a std::unordered_map would allocate for each. The names must outlive it.
class NameNumbers {
 public:
  struct Numbered {
    uint32_t number;
    bool is_new;
  };

  Numbered number_of(std::string_view name);
  size_t size() const { return names_.size(); }
  void clear() { *this = {}; }

 private:
  static constexpr uint32_t kFree = UINT32_MAX;

  struct Slot {
    uint64_t key = 0;
    uint32_t size = 0;
    uint32_t number = kFree;
  };

  void grow();

  std::vector<std::string_view> names_;
  std::vector<Slot> slots_;  // A power of two of them, at most half taken.
};

}  // namespace cuwarden

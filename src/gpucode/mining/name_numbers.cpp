#include "gpucode/mining/name_numbers.h"

#include <algorithm>
#include <utility>

#include "base/bytes.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxShortSize = sizeof(uint64_t);

// Short names of one size have the same key only if they are the same.
uint64_t key_of(std::string_view name) {
  if (name.size() > kMaxShortSize) return std::hash<std::string_view>()(name);
  if (const auto first = read_at<uint32_t>(name, 0))
    return *first | uint64_t{read_at<uint32_t>(name, name.size() - 4).value_or(0)} << 32;
  uint64_t key = 0;
  for (const char c : name) key = key << 8 | static_cast<uint8_t>(c);
  return key;
}

size_t first_slot_of(uint64_t key) {
  return (key ^ key >> 29) * 0x9E3779B97F4A7C15 >> 32;
}

}  // namespace

[[gnu::flatten]] NameNumbers::Numbered NameNumbers::number_of(std::string_view name) {
  if (2 * names_.size() >= slots_.size()) grow();
  const uint64_t key = key_of(name);
  const auto size = static_cast<uint32_t>(name.size());
  for (size_t at = first_slot_of(key);; ++at) {
    Slot& slot = slots_[at & (slots_.size() - 1)];
    if (slot.number == kFree) {
      slot = {key, size, static_cast<uint32_t>(names_.size())};
      names_.push_back(name);
      return {slot.number, true};
    }
    if (slot.key == key && slot.size == size &&
        (size <= kMaxShortSize || names_[slot.number] == name))
      return {slot.number, false};
  }
}

void NameNumbers::grow() {
  const size_t size = std::max<size_t>(256, 4 * slots_.size());
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(size))) {
    if (slot.number == kFree) continue;
    size_t at = first_slot_of(slot.key);
    while (slots_[at & (size - 1)].number != kFree) ++at;
    slots_[at & (size - 1)] = slot;
  }
}

}  // namespace cuwarden

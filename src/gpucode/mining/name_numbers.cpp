#include "gpucode/mining/name_numbers.h"

#include <algorithm>
#include <utility>

namespace cuwarden {

NameNumbers::Numbered NameNumbers::number_of(std::string_view name) {
  if (2 * names_.size() >= slots_.size()) grow();
  const auto hash = static_cast<uint32_t>(std::hash<std::string_view>()(name));
  for (size_t at = hash;; ++at) {
    Slot& slot = slots_[at & (slots_.size() - 1)];
    if (slot.number == kFree) {
      slot = {hash, static_cast<uint32_t>(names_.size())};
      names_.push_back(name);
      return {slot.number, true};
    }
    if (slot.hash == hash && names_[slot.number] == name) return {slot.number, false};
  }
}

void NameNumbers::grow() {
  const size_t size = std::max<size_t>(256, 4 * slots_.size());
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(size))) {
    if (slot.number == kFree) continue;
    size_t at = slot.hash;
    while (slots_[at & (size - 1)].number != kFree) ++at;
    slots_[at & (size - 1)] = slot;
  }
}

}  // namespace cuwarden

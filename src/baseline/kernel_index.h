#pragma once

#include <deque>
#include <unordered_map>

#include "baseline/comparison.h"

namespace cuwarden {

// Finds the module that shares most kernels with another, by name or by digest, and prefers one
// with the same kind of image. A module is no relative for sharing an empty kernel, or a few
// trivial ones.
class KernelIndex {
 public:
  void add(IndexedModule module);
  void finish();

  enum class Among { kAll, kFiles };
  const IndexedModule* nearest(const ModuleRecord& module, Among among = Among::kAll) const;
  // Even if that is too little to make any module the nearest.
  bool has_any_kernel_of(const ModuleRecord& module) const;

 private:
  struct Overlap;
  std::unordered_map<uint32_t, Overlap> overlaps_with(const ModuleRecord& module) const;

  std::deque<IndexedModule> modules_;
  std::vector<std::pair<uint64_t, uint32_t>> holders_;  // Each name or digest, and who has it.
};

}  // namespace cuwarden

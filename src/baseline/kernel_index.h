#pragma once

#include <deque>
#include <functional>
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

  struct Match {
    const IndexedModule* module = nullptr;
    std::tuple<bool, size_t, bool, size_t, bool, Digest> rank;

    // The other may come from another index.
    bool is_nearer_than(const Match& other) const {
      return module != nullptr && (other.module == nullptr || rank > other.rank);
    }
  };
  // Takes a module's place in the order of adding.
  using Filter = std::function<bool(size_t)>;

  Match best_match(const ModuleRecord& module, const Filter& counts) const;
  const IndexedModule* nearest(const ModuleRecord& module) const;
  // Even if that is too little to make any module the nearest.
  bool has_any_kernel_of(const ModuleRecord& module, const Filter& counts) const;

 private:
  struct Overlap;
  std::unordered_map<uint32_t, Overlap> overlaps_with(const ModuleRecord& module) const;

  std::deque<IndexedModule> modules_;
  std::vector<std::pair<uint64_t, uint32_t>> holders_;  // Each name or digest, and who has it.
};

}  // namespace cuwarden

#pragma once

// How a module differs from those of a baseline. This explains; it never decides on trust.

#include <deque>

#include "baseline/baseline.h"
#include "model/verdict.h"

namespace cuwarden {

// Whether trust in `trusted` extends to `image`.
bool vouches_for(const ImageIdentity& trusted, const ImageIdentity& image);

struct IndexedModule {
  Digest digest;
  const ModuleRecord* record;  // Must outlive the index.
  ModuleDetail detail;
};

// Finds the module that shares most kernels with another, by name or by digest.
class KernelIndex {
 public:
  void add(IndexedModule module);
  void finish();

  enum class Among { kAll, kFiles };
  const IndexedModule* nearest(const ModuleRecord& module, Among among = Among::kAll) const;

 private:
  std::deque<IndexedModule> modules_;
  std::vector<std::pair<uint64_t, uint32_t>> holders_;  // Each name or digest, and who has it.
};

struct ModuleDifference {
  KernelChanges kernels;
  std::vector<std::string>
      new_images;  // "sm_90 cubin": there is none of that sort to compare with.
  // What differs in images, besides their kernels' code:
  bool functions = false;
  bool attributes = false;
  bool data = false;
  bool settings = false;
  bool opaque = false;  // One side has no canonical form, so the part cannot be told.
  size_t differing_images = 0;

  bool is_empty() const { return differing_images == 0; }
  bool is_only_data() const;
  // "1 of 12 kernels differs"
  std::string describe(size_t kernel_count) const;
};

ModuleDifference compare(const ModuleRecord& module, const IndexedModule& nearest);

}  // namespace cuwarden

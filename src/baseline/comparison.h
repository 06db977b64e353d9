#pragma once

// How a module differs from those of a baseline. This explains; it never decides on trust.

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

struct ModuleDifference {
  KernelChanges kernels;
  std::vector<std::string>
      new_images;  // "sm_90 cubin": there is none of that sort to compare with.
  // What differs in images, besides their kernels' code:
  bool functions = false;
  bool order = false;               // The same code is in another order, which moves all else.
  bool functions_or_order = false;  // The baseline is too old to tell which.
  bool attributes = false;
  bool directives = false;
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

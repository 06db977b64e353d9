#pragma once

#include "baseline/baseline.h"

namespace cuwarden {

// The package, or else the name of the file. libcublas.so.12 and libcublas.so.13 are one group, as
// are op.cpython-311.so and op.abi3.so.
std::string group_of(const Source& source);

// How one group changed.
struct PackageDiff {
  std::string name;
  std::set<std::string> old_versions;
  std::set<std::string> new_versions;

  struct Modules {
    size_t same = 0;
    size_t replaced = 0;
    size_t equivalent = 0;  // Of those replaced.
    size_t only_data = 0;   // Of those replaced.
    size_t added = 0;
    size_t removed = 0;
  } modules;

  // By stable name. A kernel is compared on the architectures that both sides have.
  struct Kernels {
    size_t same = 0;
    std::vector<std::string> added;
    std::vector<std::string> changed;
    std::vector<std::string> removed;
  } kernels;

  std::vector<std::string> added_archs;
  std::vector<std::string> removed_archs;

  bool has_same_modules() const { return modules.replaced + modules.added + modules.removed == 0; }
};

template <class T>
struct Changes {
  std::vector<T> added;
  std::vector<T> removed;
};

struct BaselineDiff {
  std::vector<PackageDiff> packages;
  bool same_modules = false;
  Changes<Approval> approvals;
  Changes<Approval> generators;
  Changes<Revocation> revocations;

  // Whether both trust and forbid the same.
  bool is_empty() const;
};

BaselineDiff diff_baselines(const Baseline& before, const Baseline& after);

}  // namespace cuwarden

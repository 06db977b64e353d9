#pragma once

#include "baseline/baseline_file.h"
#include "baseline/kernel_index.h"

namespace cuwarden {

// The kernels of one baseline, indexed. An index of PyTorch takes about 80 MB, and most baselines
// on a node have the same PyTorch, so each borrows from the others' indexes what it can. Threads
// may share it.
class BaselineKernels {
 public:
  explicit BaselineKernels(const BaselineFile& file);

  enum class Among { kAll, kFiles };
  // The match's record has no sources: the file has those.
  KernelIndex::Match best_match(const ModuleRecord& module, Among among) const;
  bool has_any_kernel_of(const ModuleRecord& module) const;
  // Why some kernels are missing, or "".
  const std::string& fault() const { return fault_; }

 private:
  struct Part;
  struct Borrowed {
    std::shared_ptr<const Part> part;
    std::vector<bool> is_member;  // For each of the part's modules.
  };

  Status build();
  Result<std::vector<bool>> borrow(const std::vector<std::weak_ptr<const Part>>& parts);
  uint64_t hash_of(size_t index, std::string_view kernels_line) const;

  const BaselineFile& file_;
  std::vector<Borrowed> parts_;
  std::string fault_;
};

}  // namespace cuwarden

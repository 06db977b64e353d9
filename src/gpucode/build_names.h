#pragma once

// The parts of names that a rebuild changes, besides nvcc's anonymous ids: the counters of Inductor
// and Numba, and clang's hash of the source's path. Only code2 leaves them out.

#include "gpucode/anonymous_names.h"
#include "gpucode/module.h"

namespace cuwarden {

// Numbers those parts of one image in order of appearance, so different names stay different.
class BuildNames {
 public:
  // Leaves out only the anonymous ids, as code1 does.
  BuildNames() = default;
  // For code2. A counter is left out only in an image with one kernel, as it tells several apart.
  explicit BuildNames(const std::vector<Kernel>& kernels);

  bool occur_in(std::string_view text) const { return find(text, 0).has_value(); }
  void add_text(DigestInput& input, std::string_view text);

 private:
  enum Form : uint8_t { kClangHash = 1, kInductorCounter, kNumbaCounter };
  struct Part {
    Form form;
    size_t start;
    size_t end;
  };

  std::optional<Part> find(std::string_view text, size_t from) const;
  std::optional<Part> inductor_counter_at(std::string_view text, size_t at) const;

  bool is_code2_ = false;
  bool has_numba_rule_ = false;
  std::string inductor_kernel_;  // Its whole name.
  AnonymousIds anonymous_ids_;
  std::unordered_map<std::string, uint64_t> numbers_;
};

}  // namespace cuwarden

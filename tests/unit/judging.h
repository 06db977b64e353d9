#pragma once

#include "pipeline/read_record.h"
#include "support.h"

namespace cuwarden::test {

inline Verdict judge(const std::vector<Baseline>& baselines, const std::string& module,
                     Time time = now()) {
  std::vector<SharedBaseline> files;
  files.reserve(baselines.size());
  for (const Baseline& baseline : baselines) files.push_back(must(as_file(baseline)));
  const auto contents = [&](Traits) { return share(read_record(module, Traits::kSkip)); };
  return must(Judge(files).judge({sha256(module), {}, time, contents}));
}

// "modified: 1 of 3 kernels differs"
inline std::string outcome(const std::string& trusted, const std::string& module) {
  const Verdict verdict = judge({baseline_of({trusted})}, module);
  return std::string(name_of(verdict.kind)) + ": " + verdict.reason;
}

// As a release from before code2 would have written it.
inline Baseline without_newer_fields(Baseline baseline) {
  for (auto& [digest, record] : baseline.modules) {
    for (ImageIdentity& image : record.images) image.code2.reset();
    for (ImageDetail& image : record.detail.images) {
      image.parts = {image.parts.instructions, image.parts.attributes};
      for (KernelRecord& kernel : image.kernels) kernel.substance = Substance::kSubstantial;
    }
  }
  return baseline;
}

}  // namespace cuwarden::test

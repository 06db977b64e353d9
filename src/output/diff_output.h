#pragma once

#include "baseline/diff.h"

namespace cuwarden {

// Reads as plain text, and can be pasted into a pull request.
std::string diff_markdown(const BaselineHeader& before, const BaselineHeader& after,
                          const BaselineDiff& diff, bool with_kernels);

std::string diff_json(const BaselineHeader& before, const BaselineHeader& after,
                      const BaselineDiff& diff, bool with_kernels);

}  // namespace cuwarden

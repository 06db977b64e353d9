#pragma once

#include "baseline/diff.h"
#include "baseline/review.h"

namespace cuwarden {

// One point of a review, for people. Its text comes from scanned files, and is not yet escaped.
struct ReviewPoint {
  std::string headline;
  std::vector<std::string> details;
};
std::vector<ReviewPoint> describe_review(const Review& review);

// Reads as plain text, and can be pasted into a pull request.
std::string diff_markdown(const BaselineHeader& before, const BaselineHeader& after,
                          const BaselineDiff& diff, const Review& review, bool with_kernels);

std::string diff_json(const BaselineHeader& before, const BaselineHeader& after,
                      const BaselineDiff& diff, const Review& review, bool with_kernels);

}  // namespace cuwarden

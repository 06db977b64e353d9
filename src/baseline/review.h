#pragma once

// What a person should look at before a baseline is signed.

#include "baseline/baseline.h"

namespace cuwarden {

// A module with new mining traits, or a file that newly differs from its package's record.
struct Concern {
  Digest digest{};  // An approval of this digest settles it.
  Source source;
  std::vector<MiningTrait> traits;  // Only the new ones.
  std::optional<Source> approval;

  bool is_altered_file() const { return traits.empty(); }
};

struct Review {
  std::vector<Concern> concerns;  // Those without an approval come first.
  // Of the modules that the earlier baseline lacks:
  size_t same_traits = 0;  // Rebuilt, with no trait that their package did not have.
  size_t unsearched = 0;   // Never searched, so nothing is known of their traits.
  // Those with images that no search can read, by package. cuFFT has thousands.
  std::map<std::string, size_t> opaque;
  // If so, traits that count as new may have been there before.
  bool has_unsearched_past = false;

  std::set<Digest> unapproved() const;
};

// Only `after` needs its kernel detail. For a first baseline, `before` is empty.
Review review_changes(const Baseline& before, const Baseline& after, Time time);

// Gives `found` the approvals that `decided` has of its modules with traits and its altered files.
void copy_approvals_of_concerns(const Baseline& decided, Baseline& found);

}  // namespace cuwarden

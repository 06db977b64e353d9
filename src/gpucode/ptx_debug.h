#pragma once

#include <string>
#include <unordered_set>

namespace cuwarden {

// Picks out the lines of PTX that hold only debug data. A line is dropped only if all of it fits a
// strict pattern, so no code can hide behind a directive.
class PtxDebugFilter {
 public:
  // `line` has no comments, and single spaces.
  bool drops(std::string_view line, bool outside_braces);

  size_t label_count() const { return labels_.size(); }
  bool is_open() const { return state_ != State::kOutside; }

  // Whether all that was dropped was well formed, and nothing in `kept` refers into it.
  bool is_inert_in(std::string_view kept) const;

 private:
  enum class State { kOutside, kBeforeBrace, kInside };

  void take_section_line(std::string_view line);

  State state_ = State::kOutside;
  bool well_formed_ = true;
  bool saw_section_ = false;
  std::unordered_set<std::string> labels_;
};

}  // namespace cuwarden

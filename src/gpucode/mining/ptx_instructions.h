#pragma once

#include <string_view>
#include <unordered_map>

#include "gpucode/mining/name_numbers.h"
#include "gpucode/mining/routine_meter.h"

namespace cuwarden {

// An integer in any of PTX's spellings.
std::optional<uint64_t> parse_ptx_integer(std::string_view text);

// Measures the body of one kernel or function. The text must outlive it.
class PtxBody {
 public:
  explicit PtxBody(std::string_view text);

  const Mixing& mixing() const { return mixing_; }
  // Each name that it uses and does not set, once: its callees and data are among them.
  const std::vector<std::string_view>& references() const { return references_; }

 private:
  void take_statement(std::string_view statement, RoutineMeter& meter);
  Operand operand(std::string_view word, bool is_target = false);

  Mixing mixing_;
  std::unordered_map<std::string_view, uint64_t> labels_;  // Those so far, with their positions.
  NameNumbers registers_;
  std::vector<std::string_view> references_;
};

}  // namespace cuwarden

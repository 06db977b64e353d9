#pragma once

#include <vector>

#include "gpucode/mixing.h"

namespace cuwarden {

// From this depth on, code is taken to feed its nonlinear steps back into its state. Seeding a
// generator and scrambling its output stay below it.
inline constexpr unsigned kFeedbackDepth = 6;

// Measures one kernel or function. Each instruction is counted once, but the depth is that which
// its loops reach when they repeat.
class RoutineMeter {
 public:
  void take(const Instruction& instruction);
  // Says that the last instruction may branch to the one with this index.
  void branch_to(uint64_t index);
  // The index that the next instruction gets.
  uint64_t position() const { return meter_.mixing().instructions; }

  Mixing finish() const;

 private:
  struct Loop {
    size_t first;
    size_t end;
  };

  bool is_too_long_to_follow() const;
  Depth depth_with_loops() const;

  MixingMeter meter_;
  std::vector<Instruction> instructions_;
  std::vector<Loop> loops_;  // In the order of their ends.
  uint64_t looped_instructions_ = 0;
};

}  // namespace cuwarden

#pragma once

#include <functional>
#include <vector>

#include "gpucode/mining/mixing.h"

namespace cuwarden {

// From this depth on, code is taken to feed its nonlinear steps back into its state. Seeding a
// generator and scrambling its output stay below it.
inline constexpr unsigned kFeedbackDepth = 6;

// Most kernels hardly mix, and no depth would mark them or their callers.
bool mixes_enough_to_follow(const Mixing& mixing);

// Measures one kernel or function. Each instruction is counted once, but the depth is that which
// its loops reach when they repeat.
class RoutineMeter {
 public:
  // `decode` hands the meter each instruction. It is called again if the loops need following,
  // which spares nearly all routines the cost of keeping their instructions.
  static Mixing measure(const std::function<void(RoutineMeter&)>& decode);

  void take(const Instruction& instruction);
  // Says that the last instruction may branch to the one with this index.
  void branch_to(uint64_t index);
  // The index that the next instruction gets.
  uint64_t position() const { return position_; }

 private:
  explicit RoutineMeter(bool repeats_loops) : repeats_loops_(repeats_loops) {}

  bool repeats_loops_;
  MixingMeter meter_;
  uint64_t position_ = 0;
  std::vector<Instruction> instructions_;
  uint64_t looped_instructions_ = 0;
};

}  // namespace cuwarden

#include "gpucode/mining/routine_meter.h"

namespace cuwarden {
namespace {

// These bound the memory and the time that a hostile routine can take.
constexpr uint64_t kMaxKeptInstructions = 1 << 18;
constexpr uint64_t kMaxMeanLoopNesting = 16;

}  // namespace

bool mixes_enough_to_follow(const Mixing& mixing) {
  constexpr uint64_t kFewRotations = 3;
  constexpr uint64_t kFewXors = 32;
  const uint64_t of_rounds = mixing.all_rotations() - mixing.rotations[0] - mixing.rotations[2];
  const bool is_dense = 8 * mixing.xors >= mixing.instructions;
  return of_rounds >= kFewRotations || (mixing.xors >= kFewXors && is_dense);
}

Mixing RoutineMeter::measure(const std::function<void(RoutineMeter&)>& decode) {
  RoutineMeter once(false);
  decode(once);
  Mixing mixing = once.meter_.mixing();
  if (once.looped_instructions_ == 0 || mixing.depth.rounds() >= kFeedbackDepth ||
      !mixes_enough_to_follow(mixing)) {
    return mixing;
  }
  if (mixing.instructions > kMaxKeptInstructions ||
      once.looped_instructions_ > kMaxMeanLoopNesting * mixing.instructions) {
    // What was not followed is not cleared.
    mixing.depth = Depth::unbounded();
    return mixing;
  }
  RoutineMeter repeating(true);
  decode(repeating);
  mixing.depth = mixing.depth.joined(repeating.meter_.mixing().depth);
  return mixing;
}

void RoutineMeter::take(const Instruction& instruction) {
  ++position_;
  meter_.take(instruction);
  if (repeats_loops_) instructions_.push_back(instruction);
}

void RoutineMeter::branch_to(uint64_t index) {
  if (index >= position_) return;
  looped_instructions_ += position_ - index;
  if (!repeats_loops_) return;
  // A round may take two turns, as when halves of the state change places.
  meter_.repeat(std::span(instructions_).subspan(index), 2 * kFeedbackDepth);
}

}  // namespace cuwarden

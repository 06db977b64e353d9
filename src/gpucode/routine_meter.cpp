#include "gpucode/routine_meter.h"

namespace cuwarden {
namespace {

// These bound the memory and the time that a hostile routine can take.
constexpr size_t kMaxKeptInstructions = 1 << 18;
constexpr uint64_t kMaxMeanLoopNesting = 16;

// With fewer, and no rotation, the depth decides nothing.
constexpr uint64_t kFewestXorsToFollow = 16;

}  // namespace

void RoutineMeter::take(const Instruction& instruction) {
  meter_.take(instruction);
  if (position() <= kMaxKeptInstructions) instructions_.push_back(instruction);
}

void RoutineMeter::branch_to(uint64_t index) {
  if (index >= position() || position() > kMaxKeptInstructions) return;
  loops_.push_back({index, position()});
  looped_instructions_ += position() - index;
}

Mixing RoutineMeter::finish() const {
  Mixing mixing = meter_.mixing();
  if (mixing.all_rotations() == 0 && mixing.xors < kFewestXorsToFollow) return mixing;
  if (is_too_long_to_follow()) {
    // What was not followed is not cleared.
    mixing.depth = Depth::unbounded();
  } else if (!loops_.empty() && mixing.depth.rounds() < kFeedbackDepth) {
    mixing.depth = mixing.depth.joined(depth_with_loops());
  }
  return mixing;
}

bool RoutineMeter::is_too_long_to_follow() const {
  return position() > kMaxKeptInstructions ||
         looped_instructions_ > kMaxMeanLoopNesting * position();
}

Depth RoutineMeter::depth_with_loops() const {
  MixingMeter meter;
  const auto follow = [&](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) meter.take(instructions_[i]);
  };
  size_t done = 0;
  for (const Loop& loop : loops_) {
    follow(done, loop.end);
    done = loop.end;
    // A round may take two turns, as when halves of the state change places.
    for (unsigned turn = 0; turn < 2 * kFeedbackDepth; ++turn) follow(loop.first, loop.end);
  }
  follow(done, instructions_.size());
  return meter.mixing().depth;
}

}  // namespace cuwarden

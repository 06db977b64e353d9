#pragma once

#include <algorithm>
#include <cstdint>

namespace cuwarden {

// How often a value has been through a nonlinear step, such as a sum or an AND, and been mixed
// afterwards. It grows with every round of a hash function. In xorshift, xoshiro and their like it
// does not grow: their state is only shifted, rotated and XORed, and sums are not fed back.
class Depth {
 public:
  Depth() = default;
  static Depth unbounded() { return {kMaxHalves, kMaxHalves, true}; }

  // Nonlinear steps that were each followed by a rotation beside an XOR.
  unsigned rounds() const { return half_rounds_ / 2; }
  // Nonlinear steps that were each followed by an XOR of words that were not shifted.
  unsigned layers() const { return half_layers_ / 2; }
  // Whether an XOR or a rotation had any part in it, as it has not in a seed or a mask.
  bool is_mixed() const { return is_mixed_; }

  Depth after_nonlinear_step() const { return {half_rounds_ | 1U, half_layers_ | 1U, is_mixed_}; }
  Depth after_rotation() const { return {completed(half_rounds_), half_layers_, true}; }
  Depth after_xor() const { return {half_rounds_, completed(half_layers_), true}; }
  Depth after_xorshift() const { return {half_rounds_, half_layers_, true}; }

  Depth joined(Depth other) const {
    return {std::max(half_rounds_, other.half_rounds_), std::max(half_layers_, other.half_layers_),
            is_mixed_ || other.is_mixed_};
  }

 private:
  static constexpr unsigned kMaxHalves = 254;

  Depth(unsigned half_rounds, unsigned half_layers, bool is_mixed)
      : half_rounds_(half_rounds), half_layers_(half_layers), is_mixed_(is_mixed) {}

  static unsigned completed(unsigned halves) { return std::min(halves + halves % 2, kMaxHalves); }

  uint8_t half_rounds_ = 0;
  uint8_t half_layers_ = 0;
  bool is_mixed_ = false;
};

}  // namespace cuwarden

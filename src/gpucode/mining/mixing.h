#pragma once

#include <span>
#include <vector>

#include "gpucode/depth.h"
#include "gpucode/mining/hash_constants.h"
#include "gpucode/mining/instruction.h"

namespace cuwarden {

// How much of what hash functions do a piece of code does. Work on 64 bits counts twice.
struct Mixing {
  uint64_t instructions = 0;
  uint64_t xors = 0;           // Of two or more variables.
  uint64_t xors_of_loads = 0;  // Those of them that take a value straight from memory.
  // Rotations that take from such an XOR or feed one, by their distance to the left, modulo 32.
  // Those by a variable distance stand at 0.
  std::array<uint64_t, 32> rotations{};
  // Bytes that are the index of a load whose result is XORed with that of another such load.
  uint64_t lookups = 0;
  // ANDs and ORs of mixed words, and rotations of an XOR with the result of a nonlinear step.
  uint64_t nonlinear_steps = 0;
  Depth depth;  // The greatest of any value.
  HashConstants constants;

  uint64_t all_rotations() const;
  void add(const Mixing& other);
};

// Whether MixingMeter could take it for an XOR, whatever the registers hold.
bool may_be_xor(const Instruction& instruction);

// Follows values from one instruction to the next, in the order of the text and blind to branches.
// measure_slice relies on it to count nothing but constants, XORs and work on their results.
class MixingMeter {
 public:
  void take(const Instruction& instruction);
  // Takes a loop up to `turns` times, and stops when more could not add depth. Only the depth means
  // anything afterwards.
  void repeat(std::span<const Instruction> loop, unsigned turns);
  const Mixing& mixing() const { return mixing_; }

 private:
  // Bytes are numbered from 1 as they are loaded or cut from words, and 0 stands for none.
  using ByteNumber = uint32_t;

  struct Value {
    uint32_t literal = 0;
    ByteNumber byte = 0;             // The byte that it is, at most scaled and added to since.
    ByteNumber uncounted_index = 0;  // That of a look-up which has not met another yet.
    bool is_literal = false;
    bool is_xor = false;     // The result of an XOR, at most moved or shifted since.
    bool is_scaled = false;  // A product with a large constant.
    bool is_loaded = false;
    bool is_lookup = false;  // Loaded with a byte as the index, or an XOR of what was.
    uint8_t shifted_left = 0;
    uint8_t shifted_right = 0;
    uint8_t uncounted_words = 0;  // Of a rotation that has not met an XOR yet.
    uint8_t distance = 0;
    Depth depth;

    bool is_shifted() const { return shifted_left != 0 || shifted_right != 0; }
  };
  using Inputs = std::array<Value, 3>;

  Value read(const Operand& operand) const;
  Value evaluate(const Instruction& instruction, const Inputs& in);
  Value combine(const Instruction& instruction, const Inputs& in);
  Inputs after_nonlinear_step(const Instruction& instruction, Inputs in);
  Value exclusive_or(const Instruction& instruction, const Inputs& in);
  Value rotate(const Value& low, const Value& high, uint32_t distance, uint8_t words);
  Value permute(const Inputs& in);
  ByteNumber new_byte();
  void count_lookup(ByteNumber index);
  static bool deepens_alike(Value a, Value b);
  static Value derive(const Inputs& in);
  static Depth depth_after_xor(const Inputs& in);

  Mixing mixing_;
  std::vector<Value> registers_;
  std::vector<bool> is_byte_counted_{false};
};

}  // namespace cuwarden

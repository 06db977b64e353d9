#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace cuwarden {

// PyTorch's operators leave libtorch_cuda.so within a third of this.
inline constexpr size_t kCallStackSize = 32 << 10;

// A thread at the first instruction of a load call.
struct CallRegisters {
  uint64_t stack_pointer = 0;  // The return address lies there.
  uint64_t frame_pointer = 0;
  uint64_t return_offset = 0;  // Where the return address leads, in the caller's file.
};

// `stack` is a CallRegisters, and then the memory from the stack pointer up. This follows it, by
// the unwind tables of `library`, until it leaves that file. It gives one line for each frame,
// innermost first: the name of the function if the library exports it, or else "?".
Result<std::string> frames_within(Bytes library, Bytes stack);

}  // namespace cuwarden

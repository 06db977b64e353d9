#pragma once

// What depends on the processor. Only x86-64 is supported.

#include <elf.h>

#include <cstdint>
#include <string_view>

namespace cuwarden {

inline constexpr uint64_t kPageSize = 4096;
inline constexpr uint16_t kElfMachine = EM_X86_64;
inline constexpr uint32_t kRelativeRelocation = R_X86_64_RELATIVE;
// DWARF's numbers for these registers.
inline constexpr int kFramePointer = 6;
inline constexpr int kStackPointer = 7;

// What the kernel writes over the first byte of a probed instruction.
inline constexpr char kBreakpoint = '\xcc';

// Where a function's probe goes, counted from its start. Linux emulates a push or a jump under a
// probe. For any other instruction it gives the process a mapping, which CRIU before 4.2 cannot
// save.
inline uint64_t place_for_probe(std::string_view function) {
  // Driver 595 starts with `cmpl $N, X(%rip)` and `je`, and the first changes only the flags.
  constexpr size_t kCompareSize = 10;
  if (!function.starts_with("\x81\x3d") || function.size() <= kCompareSize) return 0;
  const std::string_view next = function.substr(kCompareSize);
  return next.starts_with('\x74') || next.starts_with("\x0f\x84") ? kCompareSize : 0;
}

}  // namespace cuwarden

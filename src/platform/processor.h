#pragma once

// What depends on the processor. Only x86-64 is supported.

#include <elf.h>

#include <cstdint>

namespace cuwarden {

inline constexpr uint64_t kPageSize = 4096;
inline constexpr uint16_t kElfMachine = EM_X86_64;
inline constexpr uint32_t kRelativeRelocation = R_X86_64_RELATIVE;
// DWARF's numbers for these registers.
inline constexpr int kFramePointer = 6;
inline constexpr int kStackPointer = 7;

}  // namespace cuwarden

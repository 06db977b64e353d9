#pragma once

#include "gpucode/mining/mixing.h"

namespace cuwarden {

// NVIDIA does not document these encodings. The tests compile for each generation.
struct SassWord {
  uint64_t low;
  uint64_t high;
};

Instruction decode_volta(SassWord word);    // sm_70 and later.
Instruction decode_maxwell(uint64_t word);  // sm_50 to sm_62.

// Before this architecture it finds only constants.
inline constexpr unsigned kFirstDecodedSm = 50;
Mixing measure_sass(Bytes text, unsigned sm);

}  // namespace cuwarden

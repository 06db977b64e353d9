#pragma once

#include <cstdint>

namespace cuwarden {

// Each is several times the largest real input. docs/limits.md lists both.
inline constexpr uint64_t kMaxImageSize = 1ULL << 30;
inline constexpr uint64_t kMaxUnpackedModuleSize = 4ULL << 30;
inline constexpr uint64_t kMaxImagesPerModule = 1 << 16;
inline constexpr uint64_t kMaxKernelsPerModule = 1 << 20;
// Top-level blocks, braces on one line, and debug labels.
inline constexpr uint64_t kMaxPtxItems = 1 << 21;
inline constexpr uint64_t kMaxNameSize = 64 << 10;
// Kernels of one module whose mining traits are listed.
inline constexpr uint64_t kMaxMarkedKernels = 1024;

}  // namespace cuwarden

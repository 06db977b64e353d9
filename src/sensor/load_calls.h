#pragma once

#include <array>
#include <string_view>

namespace cuwarden {

// The driver's load calls. The last three are slots of the table that CUDA 11 runtimes use.
inline constexpr std::array<std::string_view, 9> kApiNames = {
    "cuModuleLoad",          "cuModuleLoadData",    "cuModuleLoadDataEx",
    "cuModuleLoadFatBinary", "cuLibraryLoadData",   "cuLibraryLoadFromFile",
    "cuGetExportTable[1]",   "cuGetExportTable[6]", "cuGetExportTable[8]"};
inline constexpr size_t kExportedApiCount = 6;

inline constexpr std::string_view kRuntimeTableId =
    "\x6b\xd5\xfb\x6c\x5b\xf4\xe7\x4a\x89\x87\xd9\x39\x12\xfd\x9d\xf9";
inline constexpr std::array<size_t, 3> kRuntimeTableSlots = {1, 6, 8};

}  // namespace cuwarden

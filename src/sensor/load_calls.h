#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace cuwarden {

// The ids of the private tables that cuGetExportTable hands out.
// What CUDA 11 runtimes load through.
inline constexpr std::string_view kRuntimeTable =
    "\x6b\xd5\xfb\x6c\x5b\xf4\xe7\x4a\x89\x87\xd9\x39\x12\xfd\x9d\xf9";
// The function behind each exported call, for NVIDIA's tools. Slots are CUPTI's public callback
// ids.
inline constexpr std::string_view kInnerTable =
    "\xa5\x98\x73\x89\xdd\x8f\x6b\x4b\xbd\xdb\xc2\x4b\xf6\x50\xaa\x18";
inline constexpr std::string_view kFileTable =
    "\xb4\x45\x08\xb6\x29\x4f\x11\x4b\xa4\x61\x11\x9a\x27\x47\xee\xbe";

enum class LoadInput { kModuleSecond, kModuleFirst, kPathSecond };

// A function of the driver that takes GPU code.
struct LoadCall {
  std::string_view name;  // As events show it. For an exported call, also its symbol.
  LoadInput input;        // Which argument holds the code.
  std::string_view table;
  size_t slot = 0;

  constexpr bool is_exported() const { return table.empty(); }
};

inline constexpr std::array<LoadCall, 16> kLoadCalls = {{
    {"cuModuleLoad", LoadInput::kPathSecond},
    {"cuModuleLoadData", LoadInput::kModuleSecond},
    {"cuModuleLoadDataEx", LoadInput::kModuleSecond},
    {"cuModuleLoadFatBinary", LoadInput::kModuleSecond},
    {"cuLibraryLoadData", LoadInput::kModuleSecond},
    {"cuLibraryLoadFromFile", LoadInput::kPathSecond},
    {"cuGetExportTable[1]", LoadInput::kModuleSecond, kRuntimeTable, 1},
    {"cuGetExportTable[6]", LoadInput::kModuleSecond, kRuntimeTable, 6},
    {"cuGetExportTable[8]", LoadInput::kModuleFirst, kRuntimeTable, 8},
    {"cuModuleLoad[inner]", LoadInput::kPathSecond, kInnerTable, 18},
    {"cuModuleLoadData[inner]", LoadInput::kModuleSecond, kInnerTable, 19},
    {"cuModuleLoadDataEx[inner]", LoadInput::kModuleSecond, kInnerTable, 20},
    {"cuModuleLoadFatBinary[inner]", LoadInput::kModuleSecond, kInnerTable, 21},
    {"cuLibraryLoadData[inner]", LoadInput::kModuleSecond, kInnerTable, 678},
    {"cuLibraryLoadFromFile[inner]", LoadInput::kPathSecond, kInnerTable, 679},
    {"cuGetExportTable[b44508b6:2]", LoadInput::kPathSecond, kFileTable, 2},
}};

}  // namespace cuwarden

#pragma once

#include <array>
#include <vector>

#include "base/bytes.h"
#include "sensor/load_calls.h"

namespace cuwarden {

enum class LibraryKind : uint64_t { kOther, kDriver, kOpenCl };

struct DriverEntries {
  LibraryKind kind = LibraryKind::kOther;
  // Where in the file each load call gets its probe, in the order of kLoadCalls, or 0.
  std::array<uint64_t, kLoadCalls.size()> offsets{};
  // The instructions there. The kernel runs its own copy of what a probe replaced.
  std::array<std::array<char, 16>, kLoadCalls.size()> starts{};
  // The part of the file that holds the inner functions and their callers.
  uint64_t code_start = 0;
  uint64_t code_end = 0;
  // It has the id of a private table, but a load call of that table could not be found.
  uint64_t lacks_table = 0;

  // Of the calls that it has, each once.
  std::vector<uint64_t> distinct_offsets() const;
  bool operator==(const DriverEntries&) const = default;
};

// Tells what a library is, from what the dynamic loader would read. A driver exports a load call,
// and either calls itself libcuda.so or has NVIDIA's debugger interface. Libraries that merely
// forward calls have neither, and probing them would report each load twice.
DriverEntries find_driver_entries(Bytes file);

// For a file that cannot be read.
LibraryKind kind_by_name(std::string_view path);

}  // namespace cuwarden

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/sha256.h"
#include "model/process.h"

namespace cuwarden {

enum class Origin { kMapping, kMemory, kPath };

inline std::string_view name_of(Origin origin) {
  constexpr std::array<std::string_view, 3> kNames = {"mapping", "memory", "path"};
  return kNames.at(static_cast<size_t>(origin));
}

inline std::optional<Origin> parse_origin(std::string_view name) {
  for (const Origin origin : {Origin::kMapping, Origin::kMemory, Origin::kPath}) {
    if (name_of(origin) == name) return origin;
  }
  return std::nullopt;
}

struct LoadedModule {
  std::optional<Digest> digest;  // Missing if the bytes could not be read.
  std::string fault;             // Why not.
  uint64_t size = 0;
  // The sensor's copy, valid while the load is handled. Missing where the digest was enough.
  std::optional<Bytes> bytes;
  std::optional<Origin> origin;
  std::string path;
};

// The file that holds a call's return address.
struct Caller {
  std::string path;  // Empty if no file does, or if the sensor had no need to look.
  // Hashes the whole file, so ask only when it matters. Unset, or gives nothing, if the file cannot
  // be read or is not what the process runs.
  std::function<std::optional<Digest>()> digest;
};

// One call into the driver. A wrapper of version 2 hands over several modules at once.
struct Load {
  std::string_view api;
  Time time;
  Process process;
  std::string driver_path;
  Caller caller;
  std::vector<LoadedModule> modules;
};

}  // namespace cuwarden

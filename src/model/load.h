#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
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

// What is known of the code that made a call. The functions take time, so ask only when it matters.
// One that is unset has nothing to give.
struct Caller {
  // The file that holds the return address. Empty if none does, or if the sensor had no need to
  // look.
  std::string path;
  // Of that whole file. Nothing if it cannot be read, or is not what the process runs.
  std::function<std::optional<Digest>()> digest;
  // Only for kTorchLibrary: the call's way through it, as `frames_within` gives that.
  std::function<Result<std::string>()> frames;
  // Of the process's files that are named as kTorchLibrary or kTritonLibrary: `wanted` if one has
  // it, and else that of any. Some packages bring a second Triton.
  std::function<std::optional<Digest>(std::string_view library, Digest wanted)> library_digest;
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

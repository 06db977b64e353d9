#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "base/sha256.h"
#include "model/format.h"
#include "model/process_ref.h"
#include "model/provenance.h"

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

struct ModuleFacts {
  std::optional<Digest> digest;
  Format format = Format::kOther;
  uint64_t size = 0;
  std::optional<Origin> origin;
  std::string path;
  std::optional<Provenance> provenance;  // Only the agent tells it, and not of what is trusted.
};

inline std::string describe_origin(const ModuleFacts& module) {
  if (module.origin == Origin::kMemory) return "memory that no file backs";
  std::string text = module.path.empty() ? "an unknown place" : module.path;
  if (module.origin == Origin::kMapping) text += " (mapped into memory)";
  if (module.provenance) text.append(", ").append(describe(*module.provenance));
  return text;
}

// It answers as if the process were in a container. It can take long, and is unset where the
// sensor cannot tell.
using ProvenanceFinder = std::function<std::optional<Provenance>()>;

struct LoadedModule : ModuleFacts {
  std::string fault;  // Why there is no digest.
  // They stay valid as long as this function. It can take long, and gives nothing if the bytes have
  // gone with their process or file. It is unset where the handler said that the digest is enough.
  std::function<std::optional<Bytes>()> bytes;
  bool is_repeat = false;  // An earlier load of the same job brought these bytes.
  ProvenanceFinder find_provenance;
  // Whether it lies unchanged in one of the host's own driver libraries. Unset if it cannot.
  std::function<bool()> is_host_driver;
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
  ProvenanceFinder find_provenance;
};

// One call into the driver. A wrapper of version 2 hands over several modules at once.
struct Load {
  std::string_view api;
  uint64_t id = 0;
  Time time;
  ProcessRef ref;
  Process process;
  std::string driver_path;
  Caller caller;
  // The load's share of the sensor's memory, which the sensor gets back when this is let go.
  std::shared_ptr<void> lease;
  std::vector<LoadedModule> modules;
};

}  // namespace cuwarden

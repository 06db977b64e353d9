#pragma once

// The files that every OCI runtime has. Each reader gives nothing unless the container holds
// `cgroup`. No I/O.

#include "identity/container_record.h"
#include "model/process_ref.h"

namespace cuwarden {

// A bundle's config.json.
struct Bundle {
  ContainerRecord record;
  std::string rootfs;
};
std::optional<Bundle> read_bundle(std::string_view json, const std::string& id,
                                  std::string_view cgroup);

// runc's state.json.
struct RuncState {
  ContainerRecord record;
  ProcessRef init;  // The container's first process.
};
std::optional<RuncState> read_runc_state(std::string_view json, const std::string& cgroup);

// The digest in "name@sha256:...", or "".
std::string pinned_digest(std::string_view image);

}  // namespace cuwarden

#pragma once

#include "model/provenance.h"
#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {

// As much of a file as tells where it came from.
struct FilePlace {
  uint64_t mount = 0;
  uint64_t file_system = 0;  // Its magic number.
  uint64_t change_time = 0;  // Nanoseconds since 1970.
};

inline FilePlace place_of(const HostFile& file) {
  return {file.mount, file.identity.file_system, file.identity.change_time};
}
Result<FilePlace> place_of(const FileDescriptor& file);

// As if the process were in a container. It can hang with the tenant's file system. `boot_time` is
// in nanoseconds since 1970.
Provenance provenance_of(const FilePlace& file, const HostProcess& process, TenantFiles& files,
                         uint64_t boot_time);

}  // namespace cuwarden

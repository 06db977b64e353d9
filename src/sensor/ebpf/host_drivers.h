#pragma once

#include <string>
#include <vector>

#include "sensor/ebpf/drivers.h"

namespace cuwarden {

// The host's root folder, also from inside a container or a service's own mounts. Where that is out
// of reach it gives the agent's own, and `check_host_root` says so.
Result<FileDescriptor> open_host_root();
Status check_host_root();

// Among the agent's own files, or else among the host's.
Result<FileDescriptor> open_named_driver(const std::string& path);

struct InstalledDriver {
  std::string path;
  FileDescriptor file;
};

// Those in the usual places on the host.
std::vector<InstalledDriver> open_installed_drivers();

// Probes a file that the operator named, or fails with the reason.
Status probe_named_driver(Probes& probes, Drivers& drivers, const std::string& path);

// Probes those, so that even a process's first instant is covered. Any other
// driver is found when a process maps it.
void probe_installed_drivers(Probes& probes, Drivers& drivers);

}  // namespace cuwarden

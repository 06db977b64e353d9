#include "sensor/ebpf/host_drivers.h"

#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {
namespace {

constexpr std::array<std::string_view, 9> kUsualFolders = {
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/cuda/compat",
    "/run/nvidia/driver/usr/lib/x86_64-linux-gnu",  // The GPU operator.
    "/run/nvidia/driver/usr/lib64",
    "/home/kubernetes/bin/nvidia/lib64",  // GKE.
    "/run/opengl-driver/lib",             // NixOS.
    "/usr/lib/wsl/lib"};

Status probe_file(Probes& probes, Drivers& drivers, FileDescriptor file, const std::string& path) {
  const cw_file_identity identity = TRY(probes.identify(file.get()));
  if (drivers.find(identity)) return Ok{};
  const DriverEntries entries = TRY(drivers.examine(file));
  if (entries.kind != LibraryKind::kDriver) {
    return fail("is not NVIDIA's driver library; name a libcuda.so.1 for x86-64");
  }
  TRY(drivers.probe({std::move(file), identity, entries, path, 0}));
  return Ok{};
}

}  // namespace

Result<FileDescriptor> open_host_root() {
  auto root = open_file("/proc/1/root", O_PATH);
  return root ? std::move(root) : open_file("/", O_PATH);
}

Status probe_named_driver(Probes& probes, Drivers& drivers, const std::string& path) {
  return probe_file(probes, drivers, TRY(open_regular_file(path)), path).about(path);
}

std::vector<InstalledDriver> open_installed_drivers() {
  std::vector<InstalledDriver> installed;
  const auto root = open_host_root();
  if (!root) return installed;
  for (const std::string_view folder : kUsualFolders) {
    const std::string path = fmt::format("{}/libcuda.so.1", folder);
    if (auto file = open_under(*root, path)) installed.push_back({path, std::move(*file)});
  }
  return installed;
}

void probe_installed_drivers(Probes& probes, Drivers& drivers) {
  for (auto& [path, file] : open_installed_drivers()) {
    // What fails here is reported when a process uses it.
    (void)probe_file(probes, drivers, std::move(file), path);
  }
}

}  // namespace cuwarden

#include "sensor/ebpf/host_drivers.h"

#include <filesystem>

#include "base/text.h"
#include "platform/proc.h"
#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {
namespace {

constexpr const char* kHostRoot = "/proc/1/root";
constexpr std::string_view kBottlerocketFolder = "/usr/lib/nvidia/tesla";
constexpr std::array<std::string_view, 13> kUsualFolders = {
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/cuda/compat",
    "/run/nvidia/driver/usr/lib/x86_64-linux-gnu",  // The GPU operator.
    "/run/nvidia/driver/usr/lib64",
    "/home/kubernetes/bin/nvidia/lib64",  // GKE.
    "/run/opengl-driver/lib",             // NixOS.
    "/usr/lib/wsl/lib",
    kBottlerocketFolder,
    "/usr/local/glibc/lib",  // Talos has used these two.
    "/usr/local/lib",
    "/opt/nvidia/current/usr/lib64"};  // Flatcar.

std::vector<std::string> usual_folders(const FileDescriptor& root) {
  std::vector<std::string> folders(kUsualFolders.begin(), kUsualFolders.end());
  // Early releases of Bottlerocket have a folder for the driver's version below it.
  const auto parent = locate_under(root, std::string(kBottlerocketFolder));
  if (!parent) return folders;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(own_descriptor_path(parent->get()), error), end;
       entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (is_digit(name.front())) folders.push_back(fmt::format("{}/{}", kBottlerocketFolder, name));
  }
  return folders;
}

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
  auto root = open_file(kHostRoot, O_PATH);
  return root ? std::move(root) : open_file("/", O_PATH);
}

Status check_host_root() {
  const auto root = open_file(kHostRoot, O_PATH);
  if (root) return Ok{};
  return fail(
      "the host's root folder cannot be opened ({}), so drivers, users and Slurm's records are "
      "looked for among the agent's own files; in a container, allow it to look into process 1",
      root.error().message);
}

Result<FileDescriptor> open_named_driver(const std::string& path) {
  auto own = open_regular_file(path);
  if (own || !path.starts_with('/')) return own;
  auto hosts = open_under(TRY(open_host_root()), path);
  return hosts ? std::move(hosts) : std::move(own);
}

Status probe_named_driver(Probes& probes, Drivers& drivers, const std::string& path) {
  return probe_file(probes, drivers, TRY(open_named_driver(path)), path).about(path);
}

std::vector<InstalledDriver> open_installed_drivers() {
  std::vector<InstalledDriver> installed;
  const auto root = open_host_root();
  if (!root) return installed;
  for (const std::string& folder : usual_folders(*root)) {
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

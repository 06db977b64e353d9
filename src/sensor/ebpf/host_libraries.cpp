#include "sensor/ebpf/host_libraries.h"

#include <filesystem>

#include "platform/proc.h"
#include "sensor/ebpf/host_drivers.h"
#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {
namespace {

namespace fs = std::filesystem;

// The toolkit's libraries, such as libnvjpeg, may lie in the same folder.
constexpr std::array<std::string_view, 4> kNameStarts = {"libnvcuvid.so", "libnvoptix.so",
                                                         "libnvidia-", "libcuda.so"};

constexpr time_t kSettlingSeconds = 60;

bool is_roots_alone(const FileDescriptor& place, struct stat& status) {
  return fstat(place.get(), &status) == 0 && status.st_uid == 0 &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// An upgrade deletes the file, which moves its change time. Once it is freed, a tenant's file may
// get its number, but then with another generation.
std::string key_of(const cw_file_identity& file) {
  return fmt::format("{} {} {} {} {} {}", file.device, file.disk_sequence, file.number, file.size,
                     file.generation, file.generation == 0 ? file.change_time : 0);
}

}  // namespace

HostLibraries::HostLibraries(Probes& probes, std::vector<std::string> named_drivers)
    : probes_(probes), named_drivers_(std::move(named_drivers)) {}

bool HostLibraries::may_be_one(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return std::ranges::any_of(kNameStarts, [&](auto start) { return path.starts_with(start); });
}

bool HostLibraries::has(const HostFile& file) {
  const auto is_known = [&] {
    const std::lock_guard lock(mutex_);
    return files_.contains(key_of(file.identity));
  };
  if (is_known()) return true;
  refresh();
  return is_known();
}

void HostLibraries::refresh() {
  const std::lock_guard lock(mutex_);
  if (const auto root = open_host_root()) {
    for (const InstalledDriver& driver : open_installed_drivers())
      list(*root, fs::path(driver.path).parent_path());
  }
  for (const std::string& path : named_drivers_) {
    std::error_code ignored;
    const auto root = fs::exists(path, ignored) ? open_file("/", O_PATH) : open_host_root();
    if (root) list(*root, fs::absolute(path, ignored).parent_path());
  }
}

void HostLibraries::list(const FileDescriptor& root, const std::string& folder) {
  const auto place = locate_under(root, folder);
  struct stat status {};
  if (!place || !is_roots_alone(*place, status)) return;
  // A folder of libraries has thousands, so it is read only when it has changed.
  const std::string stamp = fmt::format("{} {} {} {}", status.st_dev, status.st_ino,
                                        status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  // File times are coarse, and a file that has just appeared may not be whole yet.
  const bool is_settled = status.st_ctim.tv_sec + kSettlingSeconds < time(nullptr);
  if (std::exchange(folder_stamps_[folder], is_settled ? stamp : "") == stamp) return;
  std::error_code error;
  for (fs::directory_iterator entry(own_descriptor_path(place->get()), error), end; entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    const auto file = may_be_one(name) ? open_under(root, fs::path(folder) / name) : Error{};
    if (!file || !is_roots_alone(*file, status)) continue;
    if (const auto identity = probes_.identify(file->get())) files_.insert(key_of(*identity));
  }
}

}  // namespace cuwarden

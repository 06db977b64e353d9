#include "sensor/ebpf/file_provenance.h"

#include <linux/magic.h>
#include <sys/statfs.h>

namespace cuwarden {
namespace {

struct FileStatus {
  struct statx file {};
  struct statfs system {};
};

Result<FileStatus> status_of(const FileDescriptor& file) {
  FileStatus status;
  if (statx(file.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
            STATX_CTIME | STATX_BTIME | STATX_MNT_ID, &status.file) != 0 ||
      fstatfs(file.get(), &status.system) != 0) {
    return system_error("the file cannot be read");
  }
  return status;
}

uint64_t nanoseconds_of(const statx_timestamp& time) {
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

// An overlay's root folder is made with the container, after its layers were unpacked, and lasts
// through restarts. Any other is made before the layers are copied into it.
uint64_t container_start_of(const HostProcess& process, TenantFiles& files, uint64_t boot_time) {
  const auto root = files.open_root(process);
  const auto status = root ? status_of(*root) : root.error();
  const bool tells_birth = status && status->system.f_type == OVERLAYFS_SUPER_MAGIC &&
                           (status->file.stx_mask & STATX_BTIME) != 0;
  return tells_birth ? nanoseconds_of(status->file.stx_btime) : boot_time + process.root_start_time;
}

}  // namespace

Result<FilePlace> place_of(const FileDescriptor& file) {
  const FileStatus status = TRY(status_of(file));
  return FilePlace{status.file.stx_mnt_id, static_cast<uint64_t>(status.system.f_type),
                   nanoseconds_of(status.file.stx_ctime)};
}

Provenance provenance_of(const FilePlace& file, const HostProcess& process, TenantFiles& files,
                         uint64_t boot_time) {
  const bool is_on_root = file.mount == process.root.first;
  // A container's /tmp and /dev/shm are often mounts, though no volumes.
  if (!is_on_root && file.file_system != TMPFS_MAGIC) return Provenance::kVolume;
  if (file.change_time > container_start_of(process, files, boot_time)) return Provenance::kWritten;
  return is_on_root ? Provenance::kImage : Provenance::kVolume;
}

}  // namespace cuwarden

#pragma once

#include "sensor/ebpf/assembler.h"
#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {

// The file that a path-based load names. Its calls can hang with a tenant's file system. Threads
// may share it.
class PathLoad {
 public:
  // `boot_time` is in nanoseconds since 1970.
  PathLoad(const Capture& capture, uint64_t boot_time, TenantFiles& files);
  ~PathLoad();

  const std::string& path() const { return path_; }
  // Opens the file ahead of its turn, unless too many are open already.
  void open_early();
  Result<uint64_t> size();
  // Gives just the module.
  Result<std::shared_ptr<Buffer>> read();

 private:
  Status open();
  Result<FileDescriptor> open_descriptor(int number) const;

  TenantFiles& files_;
  const std::shared_ptr<const HostProcess> process_;
  const std::shared_ptr<const HostFile> hint_;  // The current folder, or the descriptor's file.
  const uint64_t call_time_;
  std::string path_;

  std::once_flag once_;
  Status opened_ = Ok{};
  FileDescriptor file_;
  struct stat status_ {};
};

}  // namespace cuwarden

#pragma once

#include "sensor/ebpf/assembler.h"
#include "sensor/ebpf/file_provenance.h"
#include "sensor/ebpf/probes.h"
#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {

// The file that a path-based load names. Its calls can hang with a tenant's file system. Threads
// may share it.
class PathLoad {
 public:
  PathLoad(const Capture& capture, Probes& probes, TenantFiles& files);
  ~PathLoad();

  const std::string& path() const { return path_; }
  // Opens the file ahead of its turn, unless too many are open already.
  void open_early();
  Result<uint64_t> size();
  // After `size` has succeeded.
  Result<FilePlace> place() const { return place_of(file_); }
  // Gives just the module.
  Result<std::shared_ptr<Buffer>> read();

 private:
  Status open();
  Result<FileDescriptor> locate_descriptor() const;
  Result<FileDescriptor> locate(std::string_view rest) const;
  bool is_as_reached(const FileDescriptor& place) const;

  Probes& probes_;
  TenantFiles& files_;
  const std::shared_ptr<const HostProcess> process_;
  // What the probes reached during the call: the file, or a folder or a link on the way to it.
  const std::shared_ptr<const HostFile> reached_;
  const cw_path_progress progress_;
  const uint64_t call_time_;  // Nanoseconds since 1970.
  std::string rest_;          // The part of the path that the probes did not follow.
  std::string path_;

  std::once_flag once_;
  Status opened_ = Ok{};
  FileDescriptor file_;
  struct stat status_ {};
};

}  // namespace cuwarden

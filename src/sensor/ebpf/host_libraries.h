#pragma once

#include <map>
#include <mutex>
#include <set>

#include "sensor/ebpf/probes.h"
#include "sensor/ebpf/seen.h"

namespace cuwarden {

// The libraries that came with the host's driver, such as those for video and OptiX. They go by
// their files' identities, so a bind mount of one counts and a copy does not. Threads may share it.
class HostLibraries {
 public:
  // It looks beside the drivers in the usual places, and beside the `named_drivers`.
  HostLibraries(Probes& probes, std::vector<std::string> named_drivers);

  // False for nearly every file, without any I/O.
  static bool may_be_one(std::string_view path);
  bool has(const HostFile& file);
  // Those of an earlier driver stay known, as jobs may still have them mapped.
  void refresh();

 private:
  void list(const FileDescriptor& root, const std::string& folder);

  Probes& probes_;
  const std::vector<std::string> named_drivers_;
  std::mutex mutex_;
  std::map<std::string, std::string> folder_stamps_;
  std::set<std::string> files_;
};

}  // namespace cuwarden

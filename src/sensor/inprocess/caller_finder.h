#pragma once

#include <map>
#include <memory>

#include "model/load.h"
#include "platform/file_digests.h"
#include "platform/proc.h"
#include "sensor/inprocess/protocol.h"
#include "sensor/inprocess/remote_memory.h"

namespace cuwarden {

// Takes the evidence for generated code from a process while it waits. Files are only opened then,
// and are hashed later, if at all.
class CallerFinder {
 public:
  CallerFinder(pid_t pid, MemoryMap& map, const RemoteMemory& memory);

  // Gives `path` and `digest`.
  Caller find(const protocol::CallSite& site);
  void add_frames(Caller& caller, const protocol::CallSite& site);
  void add_libraries(Caller& caller);

 private:
  using File = std::shared_ptr<const FileDescriptor>;

  File open(const Mapping& mapping);
  FileDescriptor open_identical_copy(const Mapping& mapping) const;

  pid_t pid_;
  FileDigests::User user_;
  MemoryMap& map_;
  const RemoteMemory& memory_;
  std::map<std::tuple<dev_t, uint64_t, uint64_t>, File> files_;
};

}  // namespace cuwarden

#pragma once

#include <map>
#include <mutex>

#include "platform/file_digests.h"
#include "platform/worker.h"
#include "sensor/ebpf/probes.h"
#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {

inline constexpr std::string_view kUnwindJob = "unwind";

struct FilePart {
  uint64_t offset = 0;
  uint64_t size = 0;
};

// Reads the files that a caller has mapped, for the evidence of generated code and for modules that
// were left there. Its calls can hang with the tenant's file system. Threads may share it.
class CallerFiles {
 public:
  CallerFiles(Probes& probes, TenantFiles& files);

  // Remembers a compiler's library, as the process may have ended when it is asked for.
  void note_library(const HostProcess& process, HostFile library);
  // Forgets the processes that had ended at the last call too.
  void sweep();

  Result<Digest> digest_of(const HostProcess& process, const HostFile& file);
  Result<Digest> digest_of_library(const HostProcess& process, std::string_view library,
                                   const Digest& wanted);
  Result<std::string> frames_within(const HostProcess& process, const HostFile& file, Bytes stack);
  // Fails unless the file is still as the probes saw it.
  Result<std::shared_ptr<Buffer>> read(const HostProcess& process, const HostFile& file,
                                       FilePart part);

 private:
  struct Libraries {
    std::vector<HostFile> files;
    unsigned sweeps_since_end = 0;
  };

  Result<FileDescriptor> open(const HostProcess& process, const HostFile& file);
  bool is_same(const FileDescriptor& opened, const HostFile& file);

  Probes& probes_;
  TenantFiles& files_;
  FileDigests digests_;
  WorkerPool unwinders_;
  std::mutex mutex_;
  std::map<std::pair<pid_t, uint64_t>, Libraries> libraries_;
};

}  // namespace cuwarden

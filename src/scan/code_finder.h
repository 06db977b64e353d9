#pragma once

#include <unordered_set>

#include "gpucode/embedded.h"
#include "scan/scan_threads.h"
#include "scan/tree.h"

namespace cuwarden {

// Finds the modules in a file's bytes, and has the pool hash and read them.
class CodeFinder {
 public:
  CodeFinder(ScanThreads& pool, ModuleCollector& collector, ScanProgress& progress)
      : pool_(pool), collector_(collector), progress_(progress) {}

  // `bytes` lie at `offset` in their file, and live as long as `owner`. Only modules that start in
  // the first `starting_before` bytes are taken. Returns where the last of them ends.
  uint64_t search(Bytes bytes, const std::shared_ptr<const void>& owner, Node& node,
                  uint64_t offset = 0, uint64_t starting_before = UINT64_MAX);

 private:
  void examine(const EmbeddedModule& place, ModuleSighting& sighting, ThreadBuffers& buffers);
  bool is_first(const Digest& digest);

  ScanThreads& pool_;
  ModuleCollector& collector_;
  ScanProgress& progress_;
  std::mutex mutex_;
  std::unordered_set<Digest, DigestHash> seen_;
};

}  // namespace cuwarden

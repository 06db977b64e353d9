#pragma once

#include <unordered_set>

#include "gpucode/embedded.h"
#include "scan/scan_threads.h"
#include "scan/tree.h"
#include "unpack/input.h"

namespace cuwarden {

// Finds the modules in a file's bytes, and has the pool hash and read them.
class CodeFinder {
 public:
  CodeFinder(ScanThreads& pool, ModuleCollector& collector, ScanProgress& progress)
      : pool_(pool), collector_(collector), progress_(progress) {}

  // The window is a part of what `input` holds.
  WindowSearch search(const FileWindow& window, Input& input, Node& node);
  // For a module whose offset counts from `offset`.
  void add(EmbeddedModule place, const std::shared_ptr<const void>& owner, uint64_t offset,
           Node& node);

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

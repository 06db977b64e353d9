#pragma once

#include <semaphore.h>

#include <memory>
#include <mutex>
#include <unordered_map>

#include "baseline/baseline.h"
#include "model/event.h"
#include "monitor/read_record.h"

namespace cuwarden {

using Contents = std::shared_ptr<const Result<ModuleRecord>>;

// Reads loaded modules, each only once even when all ranks of a job load it together.
class ContentReader {
 public:
  ContentReader();

  Contents read(const LoadedModule& module, Traits traits);

 private:
  struct Reading {
    std::once_flag once;
    Contents contents;
  };
  using Entry = std::array<Reading, 2>;  // Without traits, and with.

  std::shared_ptr<Entry> entry_for(const Digest& digest);
  void account_for(const Result<ModuleRecord>& contents);

  // std::counting_semaphore can miss a wake-up in the libstdc++ of GCC 12.
  sem_t readers_{};
  std::mutex mutex_;
  std::unordered_map<Digest, std::shared_ptr<Entry>, DigestHash> cache_;
  size_t cached_bytes_ = 0;
};

ModuleFacts facts_of(const LoadedModule& module);

}  // namespace cuwarden

#pragma once

#include <semaphore.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "base/generations.h"
#include "baseline/baseline.h"
#include "model/event.h"
#include "pipeline/description.h"

namespace cuwarden {

using Contents = std::shared_ptr<const Result<ModuleRecord>>;

// Reads loaded modules, each only once even when all ranks of a job load it together.
class ContentReader {
 public:
  ContentReader();
  // Leaves the parsing to workers.
  explicit ContentReader(Describers& workers);

  Contents read(const LoadedModule& module, Traits traits);
  // Asks for the bytes only if it needs them, and gives null if it gets none, or no worker.
  Contents read(const Digest& digest, Traits traits,
                const std::function<std::optional<Bytes>()>& bytes);

  // Forgets what has not been used since the last call.
  void age();

 private:
  struct Entry {
    std::mutex mutex;
    std::array<Contents, 2> contents;  // Without traits, and with.
    std::atomic<size_t> size{0};
  };

  std::shared_ptr<Entry> entry_for(const Digest& digest);
  Contents parse(Bytes bytes, Traits traits, Contents& kept);

  Describers* workers_ = nullptr;
  // std::counting_semaphore can miss a wake-up in the libstdc++ of GCC 12.
  sem_t readers_{};
  std::mutex mutex_;
  Generations<Digest, std::shared_ptr<Entry>, DigestHash> cache_;
  size_t young_bytes_ = 0;
};

ModuleFacts facts_of(const LoadedModule& module);

}  // namespace cuwarden

#pragma once

#include <atomic>

#include "base/byte_budget.h"
#include "base/generations.h"
#include "pipeline/read_record.h"
#include "platform/worker.h"

namespace cuwarden {

// Reads loaded modules, each only once even when all ranks of a job load it together. A module
// never waits for a much larger one, nor for a search for mining traits that it does not need.
class ContentReader {
 public:
  // From now on it leaves the parsing to workers.
  Status start_workers();

  // Asks for the bytes only if it needs them, and gives null if it gets none, or no worker.
  Contents read(const Digest& digest, Traits traits,
                const std::function<std::optional<Bytes>()>& bytes);

  // Forgets what has not been used since the last call.
  void age();

 private:
  struct Entry {
    std::array<std::mutex, 2> mutexes;
    std::array<Contents, 2> contents;  // Without traits, and with.
    std::atomic<size_t> size{0};
  };
  struct Readers {
    ByteBudget places;
    std::optional<WorkerPool> workers;
  };

  std::shared_ptr<Entry> entry_for(const Digest& digest);
  Contents parse(Bytes bytes, Traits traits, Contents& kept);

  // For small, middling and large modules, without traits and then with. A reader of a large module
  // may unpack over 100 MB, and the job needs the cores too.
  std::array<Readers, 6> readers_{{{ByteBudget(8)},
                                   {ByteBudget(4)},
                                   {ByteBudget(4)},
                                   {ByteBudget(4)},
                                   {ByteBudget(2)},
                                   {ByteBudget(2)}}};
  std::mutex mutex_;
  Generations<Digest, std::shared_ptr<Entry>, DigestHash> cache_;
  size_t young_bytes_ = 0;
};

}  // namespace cuwarden

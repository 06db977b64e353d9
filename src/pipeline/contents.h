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

  // What no baseline has will be loaded again by the next job like this one, perhaps days later.
  enum class Keeping { kBriefly, kWhileThereIsRoom };

  // Asks for the bytes only if it needs them, and gives null if it gets none, or no worker. It may
  // give traits that were not asked for.
  Contents read(const Digest& digest, Traits traits,
                const std::function<std::optional<Bytes>()>& bytes,
                Keeping keeping = Keeping::kBriefly);

  // Forgets what is kept briefly, and has not been used since the last call.
  void age();
  // How many modules it has parsed.
  uint64_t read_count() const { return read_count_; }

 private:
  struct Entry {
    std::array<std::mutex, 2> mutexes;
    std::array<Contents, 2> contents;  // Without traits, and with.
    std::atomic<bool> has_traits{false};
    std::atomic<size_t> size{0};
  };
  struct Readers {
    ByteBudget places;
    std::optional<WorkerPool> workers;
  };

  struct Cache {
    Generations<Digest, std::shared_ptr<Entry>, DigestHash> entries;
    size_t young_bytes = 0;

    void turn_over() {
      entries.turn_over();
      young_bytes = 0;
    }
  };

  std::shared_ptr<Entry> entry_for(const Digest& digest, Cache& cache);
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
  Cache brief_;
  Cache lasting_;
  std::atomic<uint64_t> read_count_{0};
};

}  // namespace cuwarden

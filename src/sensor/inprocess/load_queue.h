#pragma once

#include <atomic>

#include "base/buffer.h"
#include "base/byte_budget.h"
#include "base/fair_queue.h"
#include "sensor/inprocess/backing_files.h"
#include "sensor/load_handler.h"

namespace cuwarden {

// All that is needed of a load once its process has gone on.
struct TakenLoad {
  // Where each of the load's modules has its bytes.
  struct Part {
    uint64_t address = 0;
    bool is_in_place = false;  // They were not sent.
    std::optional<size_t> kept_at;
    std::optional<FileBytes> in_file;  // Such a module is not hashed yet.
  };

  Load load;
  std::vector<Part> parts;
  Buffer kept;
  bool needs_caller = false;  // Some module is not known by its digest.
};

// Hands one connection's loads to the handler, in order.
class LoadQueue {
 public:
  // `lost` counts the loads for which there was no memory.
  LoadQueue(LoadHandler& handler, std::atomic<uint64_t>& lost);

  // Gives whether the handler allows the load.
  bool handle_now(TakenLoad& taken);
  // Leaves the hashing of files to another thread, unless too much is waiting for that.
  void handle_soon(TakenLoad& taken);

 private:
  Status hash_file_part(TakenLoad& taken, size_t index);

  LoadHandler& handler_;
  std::atomic<uint64_t>& lost_;
  std::atomic<size_t> waiting_bytes_{0};
  ByteBudget leases_;    // For the loads that the handler still holds.
  FairQueue thread_{1};  // Last, as it waits for its work when it ends.
};

}  // namespace cuwarden

#pragma once

#include <atomic>

#include "base/bytes.h"
#include "base/result.h"

namespace cuwarden {

// Longer holes in sparse files are cut to this. No module has such a run of zeros.
inline constexpr uint64_t kMaxHole = 64 << 20;

// Stops archive bombs: it limits what one file and all that is nested in it may unpack to. Threads
// may share it.
class UnpackBudget {
 public:
  // The outermost file has this many more bytes.
  void add_file_size(uint64_t size) { file_size_ += size; }
  // A reader has taken this many packed bytes.
  void add_packed(uint64_t size) { packed_ += size; }

  Status spend(uint64_t size);
  // The same, with an allowance for zeros.
  Status spend_on(Bytes unpacked);
  Status spend_on_zeros(uint64_t size);
  Status count_member(bool is_empty);

 private:
  std::atomic<uint64_t> file_size_{0};
  std::atomic<uint64_t> packed_{0};
  std::atomic<uint64_t> spent_{0};
  std::atomic<uint64_t> zeros_{0};
  std::atomic<uint64_t> members_{0};
  std::atomic<uint64_t> empty_members_{0};
};

}  // namespace cuwarden

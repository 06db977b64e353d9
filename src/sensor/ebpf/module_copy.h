#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "base/buffer.h"
#include "base/sha256.h"

namespace cuwarden {

// The bytes that the probes took. They stay in the ring, where nearly all are hashed and forgotten,
// unless they are needed in one piece or are in the way. Threads may share it.
class ModuleCopy {
 public:
  void append(Bytes piece);

  bool is_in_ring() const { return is_in_ring_; }
  // A short step, so that it holds up no other module. Gives false, and does nothing, while another
  // thread reads the bytes.
  bool move_piece_out_of_ring();

  // These fail if memory ran out.
  Result<Digest> digest();
  Result<Bytes> bytes();
  std::string start(size_t size);

 private:
  void move_piece();
  void add_to_own(Bytes piece);

  std::mutex mutex_;
  std::atomic<bool> is_in_ring_{true};
  std::deque<Bytes> pieces_;  // They follow `own_`.
  size_t size_ = 0;
  Buffer own_;
  Status kept_ = Ok{};
};

}  // namespace cuwarden

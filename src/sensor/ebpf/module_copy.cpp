#include "sensor/ebpf/module_copy.h"

namespace cuwarden {

void ModuleCopy::append(Bytes piece) {
  const std::lock_guard lock(mutex_);
  size_ += piece.size();
  if (is_in_ring_) {
    pieces_.push_back(piece);
  } else {
    add_to_own(piece);
  }
}

bool ModuleCopy::move_piece_out_of_ring() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock) move_piece();
  return lock.owns_lock();
}

Result<Digest> ModuleCopy::digest() {
  const std::lock_guard lock(mutex_);
  if (!kept_) return kept_.error();
  Sha256 hash;
  hash.add(own_.bytes());
  for (const Bytes piece : pieces_) hash.add(piece);
  return hash.digest();
}

Result<Bytes> ModuleCopy::bytes() {
  const std::lock_guard lock(mutex_);
  while (is_in_ring_) move_piece();
  if (!kept_) return kept_.error();
  return own_.bytes();
}

std::string ModuleCopy::start(size_t size) {
  const std::lock_guard lock(mutex_);
  std::string text(own_.bytes().substr(0, size));
  for (auto piece = pieces_.begin(); piece != pieces_.end() && text.size() < size; ++piece) {
    text += piece->substr(0, size - text.size());
  }
  return text;
}

void ModuleCopy::move_piece() {
  if (!pieces_.empty()) {
    // Sets the room aside in one step.
    if (own_.size() == 0 && own_.resize(size_)) kept_ = own_.resize(0);
    add_to_own(pieces_.front());
    pieces_.pop_front();
  }
  if (pieces_.empty()) is_in_ring_ = false;
}

void ModuleCopy::add_to_own(Bytes piece) {
  const size_t start = own_.size();
  if (kept_) kept_ = own_.resize(start + piece.size());
  if (kept_) piece.copy(own_.data() + start, piece.size());
}

}  // namespace cuwarden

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

void ModuleCopy::try_to_leave_ring() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock) leave_ring();
}

Result<Digest> ModuleCopy::digest() {
  const std::lock_guard lock(mutex_);
  if (!kept_) return kept_.error();
  Sha256 hash;
  for (const Bytes piece : pieces_) hash.add(piece);
  return hash.add(own_.bytes()).digest();
}

Result<Bytes> ModuleCopy::bytes() {
  const std::lock_guard lock(mutex_);
  leave_ring();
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

void ModuleCopy::leave_ring() {
  if (!is_in_ring_) return;
  // Sets the room aside in one step.
  if (own_.resize(size_)) kept_ = own_.resize(0);
  for (const Bytes piece : std::exchange(pieces_, {})) add_to_own(piece);
  is_in_ring_ = false;
}

void ModuleCopy::add_to_own(Bytes piece) {
  const size_t start = own_.size();
  if (kept_) kept_ = own_.resize(start + piece.size());
  if (kept_) piece.copy(own_.data() + start, piece.size());
}

}  // namespace cuwarden

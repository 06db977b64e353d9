#include "unpack/input.h"

namespace cuwarden {
namespace {

constexpr size_t kFirstBufferSize = 64 << 10;
constexpr size_t kSkipSize = 256 << 10;

}  // namespace

Result<Bytes> Input::hold(size_t size) {
  if (!failure_ && source_ && held_.size() < size) {
    if (const Status read = read_more(size); !read) failure_ = read.error();
  }
  if (failure_) return *failure_;
  return held_;
}

Status Input::read_more(size_t size) {
  if (read_ == 0 && stated_size_.value_or(UINT64_MAX) < kFirstBufferSize) TRY(read_small_file());
  if (!source_) return Ok{};
  const auto buffer = buffer_ ? buffer_ : std::make_shared<Buffer>();
  size_t filled = held_.size();
  TRY(buffer->resize(std::max(buffer->size(), filled)));
  if (filled != 0) std::memmove(buffer->data(), held_.data(), filled);
  owner_ = buffer_ = buffer;
  held_ = {};
  while (source_ && filled < size) {
    // One byte more than is left shows the end without another round.
    const uint64_t left = stated_size_.value_or(0) - std::min(stated_size_.value_or(0), read_);
    const size_t room = left != 0 ? std::min(left, size) + 1 : std::max(filled, kFirstBufferSize);
    TRY(buffer->resize(std::min(size, filled + room)));
    filled += TRY(fill(buffer->data() + filled, buffer->size() - filled));
  }
  held_ = buffer->bytes().substr(0, filled);
  return Ok{};
}

// Most files are small, and mapping a Buffer would cost more than reading them.
Status Input::read_small_file() {
  const auto text = std::make_shared<std::string>(stated_size_.value_or(0) + 1, '\0');
  text->resize(TRY(fill(text->data(), text->size())));
  owner_ = text;
  held_ = *text;
  return Ok{};
}

Result<size_t> Input::fill(char* into, size_t size) {
  size_t filled = 0;
  while (source_ && filled < size) {
    const size_t count = TRY(source_(into + filled, size - filled));
    if (observer_) observer_({into + filled, count});
    if (count == 0) source_ = nullptr;
    filled += count;
  }
  read_ += filled;
  return filled;
}

std::shared_ptr<const void> Input::owner() {
  buffer_ = nullptr;
  return owner_;
}

void Input::consume(size_t size) {
  held_.remove_prefix(size);
  offset_ += size;
}

Status Input::consume_rest() {
  while (!TRY(hold(kSkipSize)).empty()) consume(held_.size());
  return Ok{};
}

void Input::observe(Observer observer) {
  observer_ = std::move(observer);
  if (observer_) observer_(held_);
}

}  // namespace cuwarden

#pragma once

#include <functional>
#include <memory>

#include "base/buffer.h"

namespace cuwarden {

// A file's bytes, read from front to back. They are all in memory, or come from a stream of which
// only a part is held.
class Input {
 public:
  // Fills some of the space, and gives 0 at the end.
  using Source = std::function<Result<size_t>(char* into, size_t size)>;
  using Observer = std::function<void(Bytes)>;

  // `bytes` live as long as `owner`.
  Input(Bytes bytes, std::shared_ptr<const void> owner) : held_(bytes), owner_(std::move(owner)) {}
  explicit Input(Source source, std::optional<uint64_t> stated_size = std::nullopt)
      : source_(std::move(source)), stated_size_(stated_size) {}

  // Reads until `size` bytes are held or the input ends, and gives all that are held. Earlier views
  // of the bytes end here, unless their `owner` was taken. Once it has failed, it always does.
  Result<Bytes> hold(size_t size);
  Bytes held() const { return held_; }
  bool is_held_to_end() const { return !source_; }
  std::shared_ptr<const void> owner();

  // Passes over bytes that are held.
  void consume(size_t size);
  Status consume_rest();

  // Where `held` starts in the file.
  uint64_t offset() const { return offset_; }
  // For an input that is a part of a file.
  void start_at(uint64_t offset) { offset_ = offset; }
  std::optional<uint64_t> stated_size() const { return stated_size_; }
  // Shows `observer` every byte once, starting with those that are held.
  void observe(Observer observer);

 private:
  Status read_more(size_t size);
  Status read_small_file();
  // Gives how much of the space it has filled, which is all unless the input has ended.
  Result<size_t> fill(char* into, size_t size);

  Bytes held_;
  std::shared_ptr<const void> owner_;
  std::shared_ptr<Buffer> buffer_;  // Until someone else owns it too.
  Source source_;
  std::optional<uint64_t> stated_size_;
  std::optional<Error> failure_;
  Observer observer_;
  uint64_t offset_ = 0;
  uint64_t read_ = 0;
};

}  // namespace cuwarden

#include "unpack/lzo.h"

namespace cuwarden {
namespace {

// A block is a series of instructions. Each copies earlier output and then up to three literal
// bytes, or is a longer run of literals. The Linux kernel's documentation describes their bits.
class Decoder {
 public:
  Decoder(Bytes packed, std::span<char> into) : in_(packed), out_(into) {}

  std::optional<size_t> run() {
    if (!in_.empty() && static_cast<uint8_t>(in_.front()) > kFirstRunBias)
      copy_literals(byte() - kFirstRunBias);
    while (!has_failed_ && !has_ended_) step(byte());
    return has_failed_ || !in_.empty() ? std::nullopt : std::optional(size_);
  }

 private:
  static constexpr size_t kFirstRunBias = 17;
  static constexpr size_t kNear = 2048;
  static constexpr size_t kFar = 16384;

  void step(size_t code) {
    if (code >= 64) {
      copy_match(((code >> 2) & 7) + (byte() << 3) + 1, (code >> 5) + 1, code & 3);
    } else if (code >= 16) {
      const size_t size = 2 + length(code, code >= 32 ? 31 : 7);
      size_t word = byte();
      word |= byte() << 8;
      const size_t distance = (word >> 2) + (code >= 32 ? 1 : kFar + ((code & 8) << 11));
      has_ended_ = code < 32 && distance == kFar;
      if (!has_ended_) copy_match(distance, size, word & 3);
    } else if (last_literals_ == 0) {
      copy_literals(3 + length(code, 15));
    } else {
      const bool follows_run = last_literals_ > 3;
      copy_match((code >> 2) + (byte() << 2) + 1 + (follows_run ? kNear : 0), follows_run ? 3 : 2,
                 code & 3);
    }
  }

  size_t byte() {
    has_failed_ = has_failed_ || in_.empty();
    if (has_failed_) return 1;
    const auto value = static_cast<uint8_t>(in_.front());
    in_.remove_prefix(1);
    return value;
  }

  // A length that does not fit in the instruction's bits goes on in the bytes after it.
  size_t length(size_t code, size_t mask) {
    if ((code & mask) != 0) return code & mask;
    size_t total = mask;
    size_t more = 0;
    while ((more = byte()) == 0) total += 255;
    return total + more;
  }

  void copy_literals(size_t count) {
    has_failed_ = has_failed_ || count > in_.size() || count > out_.size() - size_;
    if (has_failed_) return;
    size_ += in_.copy(out_.data() + size_, count);
    in_.remove_prefix(count);
    last_literals_ = count;
  }

  void copy_match(size_t distance, size_t count, size_t literals) {
    has_failed_ = has_failed_ || distance > size_ || count > out_.size() - size_;
    if (has_failed_) return;
    // A match may overlap its own output, so it is copied in pieces that do not.
    const char* from = out_.data() + size_ - distance;
    for (; count != 0; distance *= 2) {
      const size_t piece = std::min(count, distance);
      std::memcpy(out_.data() + size_, from, piece);
      size_ += piece;
      count -= piece;
    }
    copy_literals(literals);
  }

  Bytes in_;
  std::span<char> out_;
  size_t size_ = 0;
  size_t last_literals_ = 0;
  bool has_failed_ = false;
  bool has_ended_ = false;
};

}  // namespace

std::optional<size_t> unpack_lzo(Bytes packed, std::span<char> into) {
  return Decoder(packed, into).run();
}

}  // namespace cuwarden

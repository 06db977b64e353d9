#include "gpucode/unpacker.h"

#include <lz4.h>

#include "gpucode/bounds.h"

namespace cuwarden {
namespace {

// A match at distance 0 is invalid, yet decoders take it: liblz4 writes zeros, and NVIDIA's leaves
// whatever its buffer held. `block` has been decoded, so it is otherwise well formed.
bool has_match_at_distance_zero(Bytes block) {
  constexpr size_t kLongLength = 15;
  size_t at = 0;
  const auto next = [&]() -> size_t {
    return at < block.size() ? static_cast<uint8_t>(block[at++]) : 0;
  };
  const auto whole_length = [&](size_t length) {
    for (size_t more = length == kLongLength ? UINT8_MAX : 0; more == UINT8_MAX; length += more) {
      more = next();
    }
    return length;
  };
  while (true) {
    const size_t token = next();
    const size_t literals = whole_length(token >> 4);
    const auto distance = read_at<uint16_t>(block, at + literals);
    if (!distance) return false;
    if (*distance == 0) return true;
    at += literals + sizeof *distance;
    whole_length(token & kLongLength);
  }
}

}  // namespace

Result<Bytes> Unpacker::unpack(Compression compression, Bytes stored, uint64_t unpacked_size) {
  if (compression == Compression::kNone) return stored;
  if (unpacked_size > kMaxImageSize || stored.size() > kMaxImageSize) {
    return fail("it unpacks to more than the limit of {} MiB", kMaxImageSize >> 20);
  }
  TRY(buffer_.resize(unpacked_size));
  if (compression == Compression::kWithoutLastZero) {
    buffer_.data()[stored.copy(buffer_.data(), unpacked_size - 1)] = '\0';
    return buffer_.bytes();
  }
  const bool lz4 = compression == Compression::kLz4;
  if (unpacked_size == 0 || !(lz4 ? unpack_lz4(stored) : unpack_zstd(stored))) {
    return fail("its {} data is damaged", lz4 ? "LZ4" : "zstd");
  }
  return buffer_.bytes();
}

bool Unpacker::unpack_lz4(Bytes stored) {
  const int size = static_cast<int>(buffer_.size());
  return LZ4_decompress_safe(stored.data(), buffer_.data(), static_cast<int>(stored.size()),
                             size) == size &&
         !has_match_at_distance_zero(stored);
}

bool Unpacker::unpack_zstd(Bytes stored) {
  if (!zstd_) zstd_.reset(ZSTD_createDCtx());
  // A second or a skippable frame could carry bytes that no digest sees.
  return zstd_ && ZSTD_findFrameCompressedSize(stored.data(), stored.size()) == stored.size() &&
         ZSTD_decompressDCtx(zstd_.get(), buffer_.data(), buffer_.size(), stored.data(),
                             stored.size()) == buffer_.size();
}

}  // namespace cuwarden

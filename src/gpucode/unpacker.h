#pragma once

#include <zstd.h>

#include <memory>

#include "base/buffer.h"

namespace cuwarden {

enum class Compression { kNone, kLz4, kZstd, kWithoutLastZero };

class Unpacker {
 public:
  // `stored` must be one LZ4 block or one zstd frame of exactly `unpacked_size` bytes. The result
  // is valid until the next call.
  Result<Bytes> unpack(Compression compression, Bytes stored, uint64_t unpacked_size);

 private:
  bool unpack_lz4(Bytes stored);
  bool unpack_zstd(Bytes stored);

  Buffer buffer_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd_{nullptr, ZSTD_freeDCtx};
};

}  // namespace cuwarden

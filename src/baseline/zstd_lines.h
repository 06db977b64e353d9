#pragma once

#include <zstd.h>

#include <memory>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/result.h"

namespace cuwarden {

class ZstdLineWriter {
 public:
  ZstdLineWriter();

  Status write(std::string_view line) { return compress(line, ZSTD_e_continue); }
  Status end_frame() { return compress({}, ZSTD_e_end); }
  std::string take() { return std::move(packed_); }

 private:
  Status compress(std::string_view text, ZSTD_EndDirective directive);

  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_;
  std::string block_;
  std::string packed_;
};

// Unpacks only as far as lines are asked for.
class ZstdLineReader {
 public:
  explicit ZstdLineReader(Bytes packed);

  // The next line without its end, valid until the next call, or nothing after the last.
  Result<std::optional<std::string_view>> next();
  uint64_t line_number() const { return line_number_; }

 private:
  Status unpack_more();

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_;
  ZSTD_inBuffer input_;
  std::string text_;
  size_t line_start_ = 0;
  uint64_t line_number_ = 0;
  uint64_t unpacked_ = 0;
  bool inside_frame_ = false;
};

}  // namespace cuwarden

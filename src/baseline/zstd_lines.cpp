#include "baseline/zstd_lines.h"

namespace cuwarden {
namespace {

// Kernel names repeat far apart, so a long window gains more than a high level does.
constexpr int kLevel = 3;
constexpr int kWindowLog = 24;

constexpr size_t kMaxLineSize = 256 << 20;
constexpr uint64_t kMaxUnpackedSize = 4ULL << 30;

}  // namespace

ZstdLineWriter::ZstdLineWriter()
    : context_(ZSTD_createCCtx(), ZSTD_freeCCtx), block_(ZSTD_CStreamOutSize(), '\0') {
  if (!context_) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, kLevel);
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_windowLog, kWindowLog);
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_enableLongDistanceMatching, 1);
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
}

Status ZstdLineWriter::compress(std::string_view text, ZSTD_EndDirective directive) {
  if (text.size() > kMaxLineSize)
    return fail("a record is past the limit of {} bytes", kMaxLineSize);
  ZSTD_inBuffer input{text.data(), text.size(), 0};
  size_t pending = 0;
  do {
    ZSTD_outBuffer output{block_.data(), block_.size(), 0};
    pending = ZSTD_compressStream2(context_.get(), &output, &input, directive);
    if (ZSTD_isError(pending) != 0) return fail("cannot compress: {}", ZSTD_getErrorName(pending));
    packed_.append(block_, 0, output.pos);
  } while (input.pos < input.size || (directive == ZSTD_e_end && pending != 0));
  return Ok{};
}

ZstdLineReader::ZstdLineReader(Bytes packed)
    : context_(ZSTD_createDCtx(), ZSTD_freeDCtx), input_{packed.data(), packed.size(), 0} {
  if (!context_) throw std::bad_alloc();
}

Result<std::optional<std::string_view>> ZstdLineReader::next() {
  size_t searched = 0;
  while (true) {
    const std::string_view rest = std::string_view(text_).substr(line_start_);
    const size_t end = rest.find('\n', searched);
    const bool exhausted = input_.pos == input_.size && !inside_frame_;
    if (end != std::string_view::npos || (exhausted && !rest.empty())) {
      line_start_ += std::min(end, rest.size() - 1) + 1;
      ++line_number_;
      return std::optional(rest.substr(0, end));
    }
    if (exhausted) return std::optional<std::string_view>();
    searched = rest.size();
    TRY(unpack_more());
  }
}

Status ZstdLineReader::unpack_more() {
  text_.erase(0, std::exchange(line_start_, 0));
  if (text_.size() > kMaxLineSize || unpacked_ > kMaxUnpackedSize) {
    return fail("it unpacks to more than a baseline may hold");
  }
  const size_t kept = text_.size();
  text_.resize(kept + ZSTD_DStreamOutSize());
  ZSTD_outBuffer output{text_.data(), text_.size(), kept};
  const size_t hint = ZSTD_decompressStream(context_.get(), &output, &input_);
  text_.resize(output.pos);
  if (ZSTD_isError(hint) != 0) return fail("it is damaged ({})", ZSTD_getErrorName(hint));
  unpacked_ += output.pos - kept;
  inside_frame_ = hint != 0;
  if (inside_frame_ && input_.pos == input_.size && output.pos == kept) {
    return fail("it is truncated");
  }
  return Ok{};
}

}  // namespace cuwarden

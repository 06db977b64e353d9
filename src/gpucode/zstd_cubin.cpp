#include "gpucode/zstd_cubin.h"

#include <zstd_errors.h>

#include "base/module_bytes.h"
#include "gpucode/module_reader.h"

namespace cuwarden {

std::optional<EmbeddedModule> ZstdCubinProbe::cubin_at(Bytes file, size_t offset) {
  const Bytes rest = file.substr(offset);
  const uint64_t unpacked_size = ZSTD_getFrameContentSize(rest.data(), rest.size());
  if (unpacked_size == ZSTD_CONTENTSIZE_ERROR || unpacked_size == ZSTD_CONTENTSIZE_UNKNOWN) {
    return std::nullopt;
  }
  if (!context_) context_.reset(ZSTD_createDCtx());
  if (!context_) return std::nullopt;
  ZSTD_DCtx_reset(context_.get(), ZSTD_reset_session_only);
  std::array<char, sizeof(cw_elf_header)> head{};
  ZSTD_inBuffer in{rest.data(), rest.size(), 0};
  ZSTD_outBuffer out{head.data(), head.size(), 0};
  if (ZSTD_isError(ZSTD_decompressStream(context_.get(), &out, &in)) != 0 ||
      format_of({head.data(), out.pos}) != Format::kCubin) {
    return std::nullopt;
  }
  const size_t stored_size = ZSTD_findFrameCompressedSize(rest.data(), rest.size());
  if (ZSTD_getErrorCode(stored_size) == ZSTD_error_srcSize_wrong)
    return {{.offset = offset, .stored = rest, .fault = fault_text(CW_FAULT_TRUNCATED)}};
  if (ZSTD_isError(stored_size) != 0) return std::nullopt;
  return EmbeddedModule{
      offset, rest.substr(0, stored_size), Format::kCubin, Compression::kZstd, unpacked_size, {}};
}

}  // namespace cuwarden

#pragma once

#include "gpucode/embedded.h"

namespace cuwarden {

// Recognises zstd frames that hold a cubin, by unpacking no more than their first block.
class ZstdCubinProbe {
 public:
  // The module has a fault if its frame goes on past the end of `file`.
  std::optional<EmbeddedModule> cubin_at(Bytes file, size_t offset);

 private:
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{nullptr, ZSTD_freeDCtx};
};

}  // namespace cuwarden

#pragma once

#include "base/result.h"
#include "gpucode/fatbin.h"
#include "gpucode/module.h"
#include "gpucode/unpacker.h"

namespace cuwarden {

// Tells by content. It looks no further than the first bytes, or the first token of text.
Format format_of(Bytes bytes);

enum class ImageDigests { kSkip, kCompute };

// Turns a module's bytes into images, kernels and digests. It keeps its buffers between calls, so
// use one per thread.
class ModuleReader {
 public:
  explicit ModuleReader(ImageDigests image_digests = ImageDigests::kSkip)
      : image_digests_(image_digests) {}

  // `bytes` is exactly one module.
  Result<Module> read(Bytes bytes);

 private:
  Result<std::vector<Image>> read_fatbin_images(Bytes bytes);
  Result<Image> read_entry(const FatbinEntry& entry);
  Result<Image> read_image(Format format, Bytes bytes);

  ImageDigests image_digests_;
  Unpacker unpacker_;
};

}  // namespace cuwarden

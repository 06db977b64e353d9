#pragma once

#include "base/result.h"
#include "gpucode/fatbin.h"
#include "gpucode/module.h"
#include "gpucode/unpacker.h"
#include "model/trait.h"

namespace cuwarden {

// Tells by content. It looks no further than the first bytes, or the first token of text.
Format format_of(Bytes bytes);

enum class ImageDigests { kSkip, kCompute };

class TraitSearch;

struct SearchedModule {
  Module module;
  std::vector<MiningTrait> traits;
};

// Turns a module's bytes into images, kernels and digests. It keeps its buffers between calls, so
// use one per thread.
class ModuleReader {
 public:
  explicit ModuleReader(ImageDigests image_digests = ImageDigests::kSkip)
      : image_digests_(image_digests) {}

  // `bytes` is exactly one module.
  Result<Module> read(Bytes bytes);
  // What `read` and `mining_traits` give, with each image unpacked only once.
  Result<SearchedModule> read_with_traits(Bytes bytes);

 private:
  // `search` gets each image, unless it is null.
  Result<Module> read_module(Bytes bytes, TraitSearch* search);
  Result<std::vector<Image>> read_fatbin_images(Bytes bytes, TraitSearch* search);
  Result<Image> read_entry(const FatbinEntry& entry, TraitSearch* search);
  Result<Image> read_image(Format format, Bytes bytes, TraitSearch* search);

  ImageDigests image_digests_;
  Unpacker unpacker_;
};

}  // namespace cuwarden

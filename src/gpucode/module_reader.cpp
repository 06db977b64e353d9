#include "gpucode/module_reader.h"

#include "base/module_bytes.h"
#include "gpucode/bounds.h"
#include "gpucode/cubin_image.h"
#include "gpucode/digest_input.h"
#include "gpucode/mining/traits.h"
#include "gpucode/ptx_image.h"
#include "gpucode/ptx_text.h"

namespace cuwarden {
namespace {

Image opaque_image(Bytes bytes) {
  Image image;
  image.identity.code = digest_as_stored(bytes);
  image.size = bytes.size();
  return image;
}

Result<Image> read_cubin(Bytes bytes, TraitSearch* search) {
  Image image = TRY(read_cubin_image(bytes));
  if (search != nullptr) TRY(search->add_cubin(bytes));
  return image;
}

Result<Image> read_ptx(Bytes bytes, TraitSearch* search) {
  const std::string_view source = up_to_nul(bytes);
  if (!starts_like_ptx(source)) return fail("it is not PTX");
  const PtxText stripped = TRY(strip_ptx(source));
  Image image = TRY(read_ptx_image(bytes, stripped));
  if (search != nullptr) search->add_ptx(stripped);
  return image;
}

}  // namespace

Format format_of(Bytes bytes) {
  switch (content_of(bytes)) {
    case CW_FATBIN:
      return Format::kFatbin;
    case CW_ELF: {
      const auto header = read_at<cw_elf_header>(bytes, 0);
      return header && header->machine == CW_MACHINE_CUDA ? Format::kCubin : Format::kOther;
    }
    case CW_TEXT:
      return starts_like_ptx(bytes) ? Format::kPtx : Format::kOther;
    default:
      return Format::kOther;
  }
}

Result<Module> ModuleReader::read(Bytes bytes) {
  return read_module(bytes, nullptr);
}

Result<SearchedModule> ModuleReader::read_with_traits(Bytes bytes) {
  TraitSearch search;
  Module module = TRY(read_module(bytes, &search));
  return SearchedModule{std::move(module), search.traits()};
}

Result<Module> ModuleReader::read_module(Bytes bytes, TraitSearch* search) {
  Module module{format_of(bytes), bytes.size(), {}};
  if (bytes.empty()) return fail("it is empty");
  if (module.format == Format::kOther) return fail("it is not a fatbin, a cubin or PTX");
  if (module.format == Format::kFatbin) {
    module.images = TRY(read_fatbin_images(bytes, search));
  } else {
    module.images.push_back(TRY(read_image(module.format, bytes, search)));
  }
  return module;
}

Result<std::vector<Image>> ModuleReader::read_fatbin_images(Bytes bytes, TraitSearch* search) {
  const std::vector<FatbinEntry> entries = TRY(read_fatbin_entries(bytes));
  TRY(check_unpacked_size(entries));
  std::vector<Image> images;
  uint64_t kernels = 0;
  for (const FatbinEntry& entry : entries) {
    images.push_back(TRY(
        read_entry(entry, search)
            .about(fmt::format("image {} ({} {})", images.size() + 1, entry.arch, entry.kind))));
    kernels += images.back().kernels.size();
    if (kernels > kMaxKernelsPerModule) {
      return fail("it has more than the limit of {} kernels", kMaxKernelsPerModule);
    }
  }
  return images;
}

Result<Image> ModuleReader::read_entry(const FatbinEntry& entry, TraitSearch* search) {
  const Bytes bytes = TRY(unpacker_.unpack(entry.compression, entry.stored, entry.unpacked_size));
  Image image = TRY(read_image(entry.format, bytes, search));
  image.identity.kind = entry.kind;
  image.identity.arch = entry.arch;
  image.identity.settings = entry.settings;
  return image;
}

Result<Image> ModuleReader::read_image(Format format, Bytes bytes, TraitSearch* search) {
  Image image = format == Format::kCubin ? TRY(read_cubin(bytes, search))
                : format == Format::kPtx ? TRY(read_ptx(bytes, search))
                                         : opaque_image(bytes);
  if (image_digests_ == ImageDigests::kCompute) image.digest = sha256(bytes.substr(0, image.size));
  return image;
}

}  // namespace cuwarden

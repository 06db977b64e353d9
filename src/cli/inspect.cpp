#include "base/json_writer.h"
#include "base/tell.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "gpucode/demangle.h"
#include "gpucode/embedded.h"
#include "gpucode/module_reader.h"
#include "gpucode/other_vendors.h"
#include "platform/mapped_file.h"
#include "unpack/watchdog.h"
#include "unpack/wrapping.h"

namespace cuwarden {
namespace {

std::string json_of(const EmbeddedModule& place, const Digest& digest, const Module& module,
                    const std::vector<MiningTrait>& traits, bool with_kernels) {
  JsonLine line;
  line.field("digest", digest_text(digest)).field("format", name_of(module.format));
  line.field("offset", place.offset).field("size", module.size);
  if (place.compression != Compression::kNone) line.field("stored_size", place.stored.size());
  line.objects("images", module.images, [&](const Image& image) {
    line.field("kind", image.identity.kind).field("arch", image.identity.arch);
    line.field("digest", digest_text(image.digest.value_or(Digest{})));
    line.field("code_digest", digest_text(image.identity.code, kCodeScheme));
    if (image.identity.code2)
      line.field("code2_digest", digest_text(*image.identity.code2, kCode2Scheme));
    line.field("size", image.size).flag("canonical", image.canonical);
    if (!with_kernels) return;
    line.objects("kernels", image.kernels, [&](const Kernel& kernel) {
      line.field("name", kernel.name).field("demangled", demangle(kernel.name));
      line.field("digest", digest_text(kernel.digest));
    });
  });
  if (!traits.empty()) {
    line.objects("mining_traits", traits, [&](const MiningTrait& trait) {
      line.field("kernel", trait.kernel).field("sign", trait.sign);
    });
  }
  return line.finish();
}

std::string text_of(const EmbeddedModule& place, const Digest& digest, const Module& module,
                    const std::vector<MiningTrait>& traits, bool with_kernels) {
  std::string text = fmt::format("{} at offset {}, {}\n  {}\n", name_of(module.format),
                                 place.offset, counted(module.size, "byte"), digest_text(digest));
  for (const Image& image : module.images) {
    text += fmt::format("  {} {}, {}{}\n    {}\n    {}\n", printable(image.identity.arch),
                        image.identity.kind, counted(image.kernels.size(), "kernel"),
                        image.canonical ? "" : ", hashed as stored",
                        digest_text(image.digest.value_or(Digest{})),
                        digest_text(image.identity.code, kCodeScheme));
    if (image.identity.code2)
      text += fmt::format("    {}\n", digest_text(*image.identity.code2, kCode2Scheme));
    if (!with_kernels) continue;
    for (const Kernel& kernel : image.kernels) {
      text += fmt::format("      {}  {}\n", to_hex(bytes_of(abbreviate(kernel.digest))),
                          printable(demangle(kernel.name)));
    }
  }
  for (size_t i = 0; i < traits.size(); ++i) {
    if (i == 0 || traits[i].kernel != traits[i - 1].kernel)
      text += fmt::format("  mining traits in {}\n", printable(demangle(traits[i].kernel)));
    text += fmt::format("    {}\n", traits[i].sign);
  }
  return text;
}

std::string_view other_vendor_in(Bytes file) {
  if (const std::string_view vendor = vendor_of_file(file); !vendor.empty()) return vendor;
  return search_window({.bytes = file}, [](const EmbeddedModule&) {}).other_vendor;
}

std::string why_nothing_was_found(Bytes file, std::string_view other_vendor) {
  if (!other_vendor.empty()) return not_checked_remark(other_vendor);
  const std::string_view reason = why_code_may_be_hidden(file);
  if (reason.empty()) return "it holds no GPU code";
  return fmt::format("no GPU code lies open in it, but {}", reason);
}

}  // namespace

Result<int> inspect(const InspectOptions& options) {
  const MappedFile file = TRY(MappedFile::open(options.file));
  const Watchdog watchdog;
  const WatchedFile watched(options.file);
  const std::vector<EmbeddedModule> places = find_modules(file.bytes());
  const std::string_view vendor = other_vendor_in(file.bytes());
  if (places.empty())
    return fail("{}: {}", options.file, why_nothing_was_found(file.bytes(), vendor));
  if (!vendor.empty())
    tell(fmt::format("not checked: {}: {}", options.file, not_checked_remark(vendor)));

  ModuleReader reader(ImageDigests::kCompute);
  Unpacker unpacker;
  const auto describe = [&](const EmbeddedModule& place) -> Result<std::string> {
    const Bytes bytes = TRY(place.unpack(unpacker));
    const auto [module, traits] = TRY(reader.read_with_traits(bytes));
    return (options.json ? json_of : text_of)(place, sha256(bytes), module, traits,
                                              options.kernels);
  };
  int status = kExitClean;
  for (const EmbeddedModule& place : places) {
    if (const auto text = describe(place)) {
      TRY(print(*text));
    } else {
      tell(fmt::format("{}: cannot read the {} at offset {}: {}", options.file,
                       name_of(place.format), place.offset, text.error().message));
      status = kExitError;
    }
  }
  TRY(file.check_unchanged().about(options.file));
  return status;
}

}  // namespace cuwarden

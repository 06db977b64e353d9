// Whatever shape a cubin has, padding must not change its code digest, and a change to what a GPU
// would get must. Only code2 overlooks a change, and only in the path of an assertion.

#include "gpucode/assert_paths.h"
#include "gpucode/cubin.h"
#include "gpucode/cubin_image.h"
#include "target.h"

namespace cuwarden::fuzz {
namespace {

std::optional<ImageIdentity> identity_of(Bytes cubin) {
  const auto image = read_cubin_image(cubin);
  return image ? std::optional(image->identity) : std::nullopt;
}

bool lies_in_assert_path(const Cubin& cubin, uint64_t offset) {
  bool found = false;
  for (const Section& table : cubin.sections) {
    if (!table.is_symbols() || table.link >= cubin.sections.size()) continue;
    for_each_record<Elf64_Sym>(table.data, [&](const Elf64_Sym& symbol) {
      const auto name = string_at(cubin.sections[table.link].data, symbol.st_name);
      if (!name || !is_assert_path_name(*name) || symbol.st_shndx >= cubin.sections.size()) return;
      const Section& section = cubin.sections[symbol.st_shndx];
      found = found ||
              (section.is_data() && offset - section.offset - symbol.st_value < symbol.st_size);
    });
  }
  return found;
}

}  // namespace

void run(Bytes input) {
  const auto image = read_cubin_image(input);
  if (!image || !image->canonical) return;
  const Digest& code = image->identity.code;
  const auto cubin = parse_cubin(input);
  std::string changed(input);
  if (cubin->extent == input.size()) {
    check(identity_of(changed + std::string(7, '\0')) == image->identity, "padding does not count");
  }

  std::vector<const Section*> loaded;
  for (const Section& section : cubin->sections) {
    if ((section.is_code() || section.is_data()) && !section.data.empty()) {
      loaded.push_back(&section);
    }
  }
  if (loaded.empty()) return;
  const uint64_t choice = abbreviate(code);
  const Section& section = *loaded[choice % loaded.size()];
  const uint64_t offset = section.offset + (choice >> 32) % section.data.size();
  changed[offset] ^= 1;
  const auto after = identity_of(changed);
  if (!after) return;
  check(after->code != code, "each byte of code and data counts");
  check(!after->has_code_of(image->identity) || lies_in_assert_path(*cubin, offset),
        "each byte outside an assertion's path counts for code2");
}

}  // namespace cuwarden::fuzz

#include "gpucode/cubin_image.h"

#include "gpucode/bounds.h"
#include "gpucode/cubin_canonical.h"
#include "gpucode/digest_input.h"

namespace cuwarden {
namespace {

std::vector<Digest> hash_instructions(const Cubin& cubin) {
  std::vector<Digest> digests(cubin.sections.size());
  for (size_t index = 0; index < digests.size(); ++index) {
    const Section& section = cubin.sections[index];
    if (!section.is_code()) continue;
    const size_t index_size = section.type == kMercuryTextSection ? sizeof(uint32_t) : 0;
    digests[index] = sha256(section.data.substr(std::min(index_size, section.data.size())));
  }
  return digests;
}

// Makes the digest of each text section cover its Mercury twin too.
std::vector<Digest> with_twins(const Cubin& cubin, std::vector<Digest> digests) {
  for (size_t index = 0; index < digests.size(); ++index) {
    if (cubin.sections[index].type != kMercuryTextSection) continue;
    const auto twin = read_at<uint32_t>(cubin.sections[index].data, 0);
    if (!twin || *twin >= digests.size()) continue;
    digests[*twin] = Sha256().add(bytes_of(digests[*twin])).add(bytes_of(digests[index])).digest();
  }
  return digests;
}

Result<std::vector<Kernel>> list_kernels(const Cubin& cubin, const std::vector<Digest>& digests) {
  std::vector<Kernel> kernels;
  uint64_t name_bytes = 0;
  for (const Section& table : cubin.sections) {
    if (table.type != SHT_SYMTAB) continue;
    if (table.link >= cubin.sections.size()) return fail("its symbols have no table of names");
    for (size_t at = 0; const auto symbol = read_at<Elf64_Sym>(table.data, at);
         at += sizeof(Elf64_Sym)) {
      if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || (symbol->st_other & kEntryPointMark) == 0 ||
          symbol->st_shndx == SHN_UNDEF) {
        continue;
      }
      const auto name = string_at(cubin.sections[table.link].data, symbol->st_name);
      if (!name || symbol->st_shndx >= digests.size())
        return fail("a kernel's symbol is malformed");
      name_bytes += name->size();
      if (name_bytes > cubin.bytes.size() || kernels.size() == kMaxKernelsPerModule) {
        return fail("it names more kernels than it can hold");
      }
      kernels.push_back({std::string(*name), digests[symbol->st_shndx]});
    }
  }
  return kernels;
}

}  // namespace

Result<Image> read_cubin_image(Bytes bytes) {
  const Cubin cubin = TRY(parse_cubin(bytes));
  TRY(check_overlap(cubin));
  const std::vector<Digest> instructions = hash_instructions(cubin);
  const auto canonical = canonical_digests(cubin, instructions);

  Image image;
  image.identity.kind = kCubinKind;
  image.identity.arch = cubin_arch(cubin);
  image.size = all_zero(bytes.substr(cubin.extent)) ? cubin.extent : bytes.size();
  image.identity.code = canonical ? canonical->code : digest_as_stored(bytes.substr(0, image.size));
  image.identity.holds_code =
      std::any_of(cubin.sections.begin(), cubin.sections.end(),
                  [](const Section& section) { return section.is_code() && section.size != 0; });
  image.canonical = canonical.has_value();
  if (canonical) image.parts = canonical->parts;
  image.kernels = TRY(list_kernels(cubin, with_twins(cubin, instructions)));
  return image;
}

}  // namespace cuwarden

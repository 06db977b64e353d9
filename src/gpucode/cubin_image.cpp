#include "gpucode/cubin_image.h"

#include "gpucode/anonymous_names.h"
#include "gpucode/bounds.h"
#include "gpucode/cubin_canonical.h"
#include "gpucode/digest_input.h"
#include "gpucode/substance.h"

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

struct KernelList {
  std::vector<Kernel> kernels;
  std::vector<bool> holds_kernel;  // By section.
};

Result<KernelList> list_kernels(const Cubin& cubin, const std::vector<Digest>& digests) {
  std::vector<Kernel> kernels;
  std::vector<bool> holds_kernel(cubin.sections.size());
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
      kernels.push_back({std::string(*name), digests[symbol->st_shndx],
                         substance_of_sass(cubin.sections[symbol->st_shndx].data)});
      holds_kernel[symbol->st_shndx] = true;
    }
  }
  return KernelList{std::move(kernels), std::move(holds_kernel)};
}

// A sum, so that their order does not count.
uint64_t sum_of_functions(const Cubin& cubin, const std::vector<Digest>& digests,
                          const std::vector<bool>& holds_kernel) {
  uint64_t sum = 0;
  for (size_t index = 0; index < digests.size(); ++index) {
    const Section& section = cubin.sections[index];
    if (!section.is_code() || section.type == kMercuryTextSection || holds_kernel[index]) continue;
    sum +=
        abbreviate(Sha256().add(bytes_of(digests[index])).add(stable_name(section.title)).digest());
  }
  return sum;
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
  const std::vector<Digest> routines = with_twins(cubin, instructions);
  KernelList list = TRY(list_kernels(cubin, routines));
  image.kernels = std::move(list.kernels);
  if (!canonical) return image;
  image.identity.code2 = code2_digest(cubin, instructions, image.kernels);
  image.parts = canonical->parts;
  image.parts.functions = sum_of_functions(cubin, routines, list.holds_kernel);
  return image;
}

}  // namespace cuwarden

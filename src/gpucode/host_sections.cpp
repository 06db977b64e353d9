#include "gpucode/host_sections.h"

#include "base/module_bytes.h"
#include "gpucode/cubin.h"

namespace cuwarden {

namespace {

// Empty unless `file` is a host ELF file.
Bytes section_table(Bytes file) {
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (content_of(file) != CW_ELF || !header || header->e_ident[EI_CLASS] != ELFCLASS64 ||
      header->e_machine == CW_MACHINE_CUDA) {
    return {};
  }
  return slice(file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)).value_or(Bytes());
}

Bytes section_data(Bytes file, uint64_t index) {
  const auto section = read_at<Elf64_Shdr>(section_table(file), index * sizeof(Elf64_Shdr));
  return section ? slice(file, section->sh_offset, section->sh_size).value_or(Bytes()) : Bytes();
}

}  // namespace

std::vector<DynamicSymbol> dynamic_symbols(Bytes file) {
  const Bytes table = section_table(file);
  std::vector<DynamicSymbol> symbols;
  for (size_t i = 0; const auto section = read_at<Elf64_Shdr>(table, i * sizeof(Elf64_Shdr)); ++i) {
    if (section->sh_type != SHT_DYNSYM) continue;
    const Bytes names = section_data(file, section->sh_link);
    for_each_record<Elf64_Sym>(section_data(file, i), [&](const Elf64_Sym& symbol) {
      if (const auto name = string_at(names, symbol.st_name))
        symbols.push_back({*name, symbol.st_shndx != SHN_UNDEF, symbol.st_value, symbol.st_size});
    });
    break;
  }
  return symbols;
}

std::vector<FileRange> fatbin_sections(Bytes file) {
  // A linker leaves one of each name, and each costs its caller a pass over the modules.
  constexpr size_t kMaxSections = 16;
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (!header) return {};
  const Bytes names = section_data(file, header->e_shstrndx);

  std::vector<FileRange> ranges;
  for_each_record<Elf64_Shdr>(section_table(file), [&](const Elf64_Shdr& section) {
    const auto name = string_at(names, section.sh_name);
    if (section.sh_type == SHT_PROGBITS && (name == ".nv_fatbin" || name == "__nv_relfatbin") &&
        ranges.size() < kMaxSections && section.sh_offset + section.sh_size >= section.sh_offset) {
      ranges.push_back({section.sh_offset, section.sh_size});
    }
  });
  return ranges;
}

}  // namespace cuwarden

#include "gpucode/host_sections.h"

#include "base/module_bytes.h"
#include "gpucode/cubin.h"

namespace cuwarden {

std::vector<FileRange> fatbin_sections(Bytes file) {
  // A linker leaves one of each name, and each costs its caller a pass over the modules.
  constexpr size_t kMaxSections = 16;
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (content_of(file) != CW_ELF || !header || header->e_ident[EI_CLASS] != ELFCLASS64 ||
      header->e_machine == CW_MACHINE_CUDA) {
    return {};
  }
  const Bytes table =
      slice(file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)).value_or(Bytes());
  const auto names_header = read_at<Elf64_Shdr>(table, header->e_shstrndx * sizeof(Elf64_Shdr));
  if (!names_header) return {};
  const Bytes names = slice(file, names_header->sh_offset, names_header->sh_size).value_or(Bytes());

  std::vector<FileRange> ranges;
  for_each_record<Elf64_Shdr>(table, [&](const Elf64_Shdr& section) {
    const auto name = string_at(names, section.sh_name);
    if (section.sh_type == SHT_PROGBITS && (name == ".nv_fatbin" || name == "__nv_relfatbin") &&
        ranges.size() < kMaxSections && section.sh_offset + section.sh_size >= section.sh_offset) {
      ranges.push_back({section.sh_offset, section.sh_size});
    }
  });
  return ranges;
}

}  // namespace cuwarden

#include <unordered_map>

#include "gpucode/cubin.h"
#include "gpucode/mining/routines.h"
#include "gpucode/mining/sass.h"

namespace cuwarden {
namespace {

using RoutineOfSection = std::unordered_map<size_t, size_t>;

// A kernel's section also holds the functions that only it calls, unless it was built relocatable.
void name_routines(const Cubin& cubin, const RoutineOfSection& routine_of, ImageRoutines& image) {
  uint64_t name_bytes = 0;
  for (const Section& table : cubin.sections) {
    if (table.type != SHT_SYMTAB || table.link >= cubin.sections.size()) continue;
    for_each_record<Elf64_Sym>(table.data, [&](const Elf64_Sym& symbol) {
      const auto found = routine_of.find(symbol.st_shndx);
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || found == routine_of.end()) return;
      Routine& routine = image.routines[found->second];
      const bool is_kernel = (symbol.st_other & kEntryPointMark) != 0;
      if (routine.is_kernel || (!is_kernel && !routine.name.empty())) return;
      routine.is_kernel = is_kernel;
      if (name_bytes > cubin.bytes.size()) return;
      routine.name = string_at(cubin.sections[table.link].data, symbol.st_name).value_or("");
      name_bytes += routine.name.size();
    });
  }
}

void find_calls(const Cubin& cubin, const RoutineOfSection& routine_of, ImageRoutines& image) {
  for (const Section& section : cubin.sections) {
    const auto caller = routine_of.find(section.info);
    if (!section.is_relocations() || caller == routine_of.end() ||
        section.link >= cubin.sections.size()) {
      continue;
    }
    for (size_t at = 0; const auto relocation = read_at<Elf64_Rel>(section.data, at);
         at += section.relocation_size()) {
      const auto symbol = read_at<Elf64_Sym>(cubin.sections[section.link].data,
                                             ELF64_R_SYM(relocation->r_info) * sizeof(Elf64_Sym));
      const auto callee = symbol ? routine_of.find(symbol->st_shndx) : routine_of.end();
      if (callee != routine_of.end())
        image.routines[caller->second].callees.push_back(callee->second);
    }
  }
}

}  // namespace

Result<ImageRoutines> cubin_routines(Bytes bytes) {
  const Cubin cubin = TRY(parse_cubin(bytes));
  TRY(check_overlap(cubin));
  ImageRoutines image;
  RoutineOfSection routine_of;
  for (size_t index = 0; index < cubin.sections.size(); ++index) {
    const Section& section = cubin.sections[index];
    if (!section.is_code() || section.type == kMercuryTextSection) continue;
    routine_of.emplace(index, image.routines.size());
    image.routines.push_back({.mixing = measure_sass(section.data, cubin.sm())});
  }
  name_routines(cubin, routine_of, image);
  find_calls(cubin, routine_of, image);
  for (const Section& section : cubin.sections) {
    if (!section.is_data() || all_zero(section.data)) continue;
    // The compiler gives each kernel a bank for the literals that do not fit its instructions.
    const auto owner = routine_of.find(section.info);
    (owner != routine_of.end() ? image.routines[owner->second].mixing.constants : image.shared_data)
        .add_data(section.data);
  }
  // Where instructions are not decoded, nothing tells which kernels could use a table.
  if (cubin.sm() < kFirstDecodedSm) {
    for (Routine& routine : image.routines) routine.mixing.constants.add(image.shared_data);
  }
  return image;
}

}  // namespace cuwarden

#include "sensor/ebpf/driver_entries.h"

#include "sensor/ebpf/shared_object.h"

namespace cuwarden {
namespace {

// Calls `visit` with the place and the value of each pointer that the loader fills in.
template <class Visit>
void for_each_pointer(const SharedObject& library, Visit visit) {
  for_each_record<Elf64_Rela>(library.relocations(), [&](const Elf64_Rela& relocation) {
    if (ELF64_R_TYPE(relocation.r_info) != R_X86_64_RELATIVE) return;
    visit(relocation.r_offset, static_cast<uint64_t>(relocation.r_addend));
  });
}

uint64_t pointer_at(const SharedObject& library, uint64_t wanted) {
  uint64_t found = 0;
  for_each_pointer(library, [&](uint64_t place, uint64_t value) {
    if (place == wanted) found = value;
  });
  return found;
}

// The driver lists its tables as pairs of pointers, to the id and to the table.
uint64_t find_runtime_table(const SharedObject& library) {
  uint64_t pair = 0;
  for_each_pointer(library, [&](uint64_t place, uint64_t value) {
    if (pair == 0 && library.bytes_at(value).starts_with(kRuntimeTableId)) pair = place;
  });
  return pair == 0 ? 0 : pointer_at(library, pair + sizeof(uint64_t));
}

void add_runtime_table(const SharedObject& library, DriverEntries& entries) {
  const uint64_t table = find_runtime_table(library);
  bool is_whole = true;
  for (size_t i = 0; i < kRuntimeTableSlots.size(); ++i) {
    const uint64_t address =
        table == 0 ? 0 : pointer_at(library, table + kRuntimeTableSlots.at(i) * sizeof(uint64_t));
    const uint64_t offset = address == 0 ? 0 : library.offset_of_code(address).value_or(0);
    entries.offsets.at(kExportedApiCount + i) = offset;
    is_whole = is_whole && offset != 0;
  }
  entries.lacks_table = !is_whole && library.has_in_data(kRuntimeTableId) ? 1 : 0;
}

}  // namespace

LibraryKind kind_by_name(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (name.starts_with("libnvidia-opencl.so")) return LibraryKind::kOpenCl;
  return name.starts_with("libcuda.so") ? LibraryKind::kDriver : LibraryKind::kOther;
}

DriverEntries find_driver_entries(Bytes file) {
  const auto library = SharedObject::parse(file);
  if (!library) return {};
  const LibraryKind named = kind_by_name(library->soname());
  if (named == LibraryKind::kOpenCl) return {named};
  if (named != LibraryKind::kDriver && !library->find_symbol("cudbgApiInit")) return {};
  DriverEntries entries;
  for (size_t api = 0; api < kExportedApiCount; ++api) {
    const auto address = library->find_symbol(kApiNames.at(api));
    entries.offsets.at(api) = address ? library->offset_of_code(*address).value_or(0) : 0;
    if (entries.offsets.at(api) != 0) entries.kind = LibraryKind::kDriver;
  }
  if (entries.kind == LibraryKind::kDriver) add_runtime_table(*library, entries);
  for (size_t api = 0; api < kApiNames.size(); ++api) {
    auto& start = entries.starts.at(api);
    file.copy(start.data(), start.size(), entries.offsets.at(api));
  }
  return entries;
}

}  // namespace cuwarden

#include "sensor/ebpf/driver_entries.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "platform/host_elf.h"

#include "platform/processor.h"

namespace cuwarden {
namespace {

// Calls `visit` with the place and the value of each pointer that the loader fills in.
template <class Visit>
void for_each_pointer(const HostElf& library, Visit visit) {
  for_each_record<Elf64_Rela>(library.relocations(), [&](const Elf64_Rela& relocation) {
    if (ELF64_R_TYPE(relocation.r_info) != kRelativeRelocation) return;
    visit(relocation.r_offset, static_cast<uint64_t>(relocation.r_addend));
  });
}

// By their ids. The driver lists its tables as pairs of pointers, to the id and to the table. A job
// runs ahead while this reads the file from disk, so it looks at as few pages as it can.
std::map<std::string_view, uint64_t> find_tables(const HostElf& library) {
  constexpr std::array<std::string_view, 3> kIds = {kRuntimeTable, kInnerTable, kFileTable};
  std::map<std::string_view, uint64_t> tables;
  std::pair<uint64_t, uint64_t> previous;
  for_each_pointer(library, [&](uint64_t place, uint64_t table) {
    const auto [id_place, id] = std::exchange(previous, {place, table});
    if (tables.size() == kIds.size() || id_place + sizeof place != place ||
        library.offset_of_code(id) || !library.is_writable(table)) {
      return;
    }
    for (const std::string_view known : kIds) {
      if (library.bytes_at(id).starts_with(known)) tables.emplace(known, table);
    }
  });
  return tables;
}

void add_private_calls(const HostElf& library, DriverEntries& entries) {
  const auto tables = find_tables(library);
  std::map<uint64_t, size_t> api_at;
  for (size_t api = 0; api < kLoadCalls.size(); ++api) {
    const LoadCall& call = kLoadCalls.at(api);
    const auto table = tables.find(call.table);
    if (table == tables.end()) continue;
    // A table starts with its size. An older driver's has fewer calls.
    const auto size = read_at<uint64_t>(library.bytes_at(table->second), 0).value_or(0);
    if (call.slot < size / sizeof size) api_at[table->second + call.slot * sizeof size] = api;
  }
  for_each_pointer(library, [&](uint64_t place, uint64_t value) {
    const auto api = api_at.find(place);
    if (api == api_at.end()) return;
    entries.offsets.at(api->second) = library.offset_of_code(value).value_or(0);
    if (kLoadCalls.at(api->second).table == kInnerTable)
      std::tie(entries.code_start, entries.code_end) = library.segment_bounds(value);
  });
  const bool lacks_slot = std::any_of(api_at.begin(), api_at.end(), [&](const auto& api) {
    return entries.offsets.at(api.second) == 0;
  });
  const auto is_unresolved = [&](std::string_view id) {
    return !tables.contains(id) && library.has_in_data(id);
  };
  const bool lacks_any = lacks_slot || is_unresolved(kRuntimeTable) || is_unresolved(kInnerTable);
  entries.lacks_table = lacks_any ? 1 : 0;
}

}  // namespace

std::vector<uint64_t> DriverEntries::distinct_offsets() const {
  std::set<uint64_t> distinct(offsets.begin(), offsets.end());
  distinct.erase(0);
  return {distinct.begin(), distinct.end()};
}

LibraryKind kind_by_name(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (name.starts_with("libnvidia-opencl.so")) return LibraryKind::kOpenCl;
  return name.starts_with("libcuda.so") ? LibraryKind::kDriver : LibraryKind::kOther;
}

DriverEntries find_driver_entries(Bytes file) {
  const HostElf library(file);
  if (!library.is_for_this_processor()) return {};
  const LibraryKind named = kind_by_name(library.soname());
  if (named == LibraryKind::kOpenCl) return {named};
  if (named != LibraryKind::kDriver && !library.find_symbol("cudbgApiInit")) return {};
  DriverEntries entries;
  for (size_t api = 0; kLoadCalls.at(api).is_exported(); ++api) {
    const auto address = library.find_symbol(kLoadCalls.at(api).name);
    entries.offsets.at(api) = address ? library.offset_of_code(*address).value_or(0) : 0;
    if (entries.offsets.at(api) != 0) entries.kind = LibraryKind::kDriver;
  }
  if (entries.kind == LibraryKind::kDriver) add_private_calls(library, entries);
  for (size_t api = 0; api < kLoadCalls.size(); ++api) {
    uint64_t& offset = entries.offsets.at(api);
    if (offset != 0) offset += place_for_probe(file.substr(offset));
    auto& start = entries.starts.at(api);
    file.copy(start.data(), start.size(), offset);
  }
  return entries;
}

}  // namespace cuwarden

#pragma once

#include <elf.h>

#include <functional>
#include <vector>

#include "base/bytes.h"
#include "platform/processor.h"

namespace cuwarden {

struct FileRange {
  uint64_t offset;
  uint64_t size;
};

struct DynamicSymbol {
  std::string_view name;
  bool is_defined;
  uint64_t address;
  uint64_t size;
};

// A program, library or object file for the host. Any other file reads as one that holds nothing.
// Symbols are found as the dynamic loader finds them, since sections can be stripped.
class HostElf {
 public:
  explicit HostElf(Bytes file);

  bool is_for_this_processor() const { return header_.e_machine == kElfMachine; }
  // The sections that nvcc puts fatbins in, if the file still names them.
  std::vector<FileRange> fatbin_sections() const;
  bool has_section(std::string_view name) const;
  // What it exports and imports.
  std::vector<DynamicSymbol> dynamic_symbols() const;
  std::string_view soname() const;
  // The address of a symbol that it defines.
  std::optional<uint64_t> find_symbol(std::string_view name) const;
  // The file offset of an address in an executable segment.
  std::optional<uint64_t> offset_of_code(uint64_t address) const;
  // While the loader relocates it.
  bool is_writable(uint64_t address) const;
  // The file offsets at which the segment that holds an address starts and ends.
  std::pair<uint64_t, uint64_t> segment_bounds(uint64_t address) const;
  // From the address to the end of its segment, or nothing.
  Bytes bytes_at(uint64_t address) const;
  // The records of DT_RELA.
  Bytes relocations() const;
  bool has_in_data(Bytes needle) const;

 private:
  void for_each_section(
      const std::function<void(std::string_view name, const Elf64_Shdr&)>& visit) const;
  const Elf64_Phdr* segment_of(uint64_t address) const;
  uint64_t tag(int64_t name) const;
  Bytes table(int64_t name) const { return tag(name) == 0 ? Bytes() : bytes_at(tag(name)); }
  uint64_t symbol_count() const;
  std::optional<DynamicSymbol> symbol_at(uint64_t index) const;

  Bytes file_;
  Elf64_Ehdr header_{};
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Dyn> tags_;
  Bytes symbols_;
  Bytes strings_;
};

}  // namespace cuwarden

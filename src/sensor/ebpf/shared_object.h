#pragma once

#include <elf.h>

#include <vector>

#include "base/bytes.h"

namespace cuwarden {

// An x86-64 library as the dynamic loader reads it: by its segments, as sections can be stripped.
class SharedObject {
 public:
  static std::optional<SharedObject> parse(Bytes file);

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
  explicit SharedObject(Bytes file) : file_(file) {}

  const Elf64_Phdr* segment_of(uint64_t address) const;
  uint64_t tag(int64_t name) const;
  Bytes table(int64_t name) const { return tag(name) == 0 ? Bytes() : bytes_at(tag(name)); }
  std::string_view string_at(uint64_t offset) const;
  std::optional<uint64_t> address_if_named(uint64_t index, std::string_view name) const;
  std::optional<uint64_t> find_by_gnu_hash(std::string_view name) const;
  std::optional<uint64_t> find_by_search(std::string_view name) const;

  Bytes file_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Dyn> tags_;
  Bytes symbols_;
  Bytes strings_;
};

}  // namespace cuwarden

#pragma once

#include <elf.h>

#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/module_extent.h"
#include "base/result.h"

namespace cuwarden {

// NVIDIA's section types. From sm_100 on, "Mercury" sections hold a second form of the code.
inline constexpr uint32_t kInfoSection = 0x70000000;
inline constexpr uint32_t kCallGraphSection = 0x70000001;
inline constexpr uint32_t kPrototypeSection = 0x70000002;
inline constexpr uint32_t kMercuryTextSection = 0x70000016;
inline constexpr uint32_t kMercuryRelaSection = 0x70000082;
inline constexpr uint32_t kMercuryInfoSection = 0x70000083;
inline constexpr uint32_t kMercurySymbolSection = 0x70000085;
inline constexpr uint32_t kCompatSection = 0x70000086;
inline constexpr uint32_t kMercuryCallGraphSection = 0x7000008A;

inline constexpr uint8_t kEntryPointMark = 0x10;  // In the `st_other` of a kernel's symbol.

struct Section : cw_section_header {
  std::string_view title;  // Its name, looked up.
  Bytes data;              // Empty for the types that take no room.

  bool is_symbols() const { return type == SHT_SYMTAB || type == kMercurySymbolSection; }
  bool is_relocations() const {
    return type == SHT_REL || type == SHT_RELA || type == kMercuryRelaSection;
  }
  size_t relocation_size() const {
    return type == SHT_REL ? sizeof(Elf64_Rel) : sizeof(Elf64_Rela);
  }
  bool is_code() const { return (flags & SHF_EXECINSTR) != 0 || type == kMercuryTextSection; }
  bool is_data() const { return (flags & SHF_ALLOC) != 0 && !is_code(); }
};

struct Cubin {
  Bytes bytes;  // With any padding that follows it in a fatbin.
  uint64_t extent = 0;
  cw_elf_header header{};
  std::vector<Section> sections;
  std::vector<cw_segment_header> segments;

  uint8_t abi_version() const { return header.ident[EI_ABIVERSION]; }
  unsigned sm() const { return (abi_version() < 8 ? header.flags : header.flags >> 8) & 0xFF; }
};

// Every section and segment of the result lies within `bytes`.
Result<Cubin> parse_cubin(Bytes bytes);

// Twins cover some bytes twice. Far more overlap than that would make a small file hours of work.
Status check_overlap(const Cubin& cubin);

std::string cubin_arch(const Cubin& cubin);

std::optional<std::string_view> string_at(Bytes table, uint64_t offset);

// One record of an info or compatibility section.
struct Attribute {
  static constexpr uint8_t kSizedFormat = 4;

  uint8_t format = 0;
  uint8_t id = 0;
  uint16_t value = 0;  // The payload's size, in the sized format.
  Bytes payload;
};

// Takes the first record off `records`, if it is whole.
std::optional<Attribute> take_attribute(Bytes& records);

}  // namespace cuwarden

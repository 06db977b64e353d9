#include "gpucode/cubin_numbering.h"

#include <array>

#include "base/text.h"

namespace cuwarden {
namespace {

constexpr std::string_view kToolNote = ".note.nv.tkinfo";
constexpr uint64_t kMercuryFlag = 0x10000000;

bool is_debug_name(std::string_view name) {
  return name.starts_with(".debug_") || name.starts_with(".nv_debug_ptx_txt") ||
         name == ".nv_debug_line_sass" || name == ".nv_debug_info_reg_sass" ||
         name == ".nv_debug_info_reg_type";
}

bool is_inert_name(std::string_view name) {
  if (name == kToolNote) return true;
  consume(name, ".nv.merc");
  if (!consume(name, ".rela")) consume(name, ".rel");
  return is_debug_name(name);
}

bool is_debug_data(const Section& section) {
  std::string_view name = section.title;
  consume(name, ".nv.merc");
  return is_debug_name(name) && section.type == SHT_PROGBITS &&
         (section.flags & ~kMercuryFlag) == 0 && section.address == 0;
}

// How far a relocation may write. Those that are not known to patch a plain address may patch any
// part of a 128-bit instruction.
uint64_t reach_of(const Elf64_Rel& relocation) {
  constexpr std::array<uint32_t, 12> kAddressTypes = {
      1, 2, 3, 4, 72, 73, 0x10001, 0x10002, 0x10003, 0x10008, 0x1000E, 0x1003D};
  const auto type = static_cast<uint32_t>(ELF64_R_TYPE(relocation.r_info));
  return std::binary_search(kAddressTypes.begin(), kAddressTypes.end(), type) ? 8 : 16;
}

bool is_debug_relocations(const Cubin& cubin, const Section& section) {
  if (!section.is_relocations() || !is_inert_name(section.title) ||
      (section.flags & ~(kMercuryFlag | SHF_INFO_LINK)) != 0 ||
      section.info >= cubin.sections.size() || !is_debug_data(cubin.sections[section.info]) ||
      section.entry_size != section.relocation_size() || section.size % section.entry_size != 0) {
    return false;
  }
  // One that reaches past its debug section could patch code.
  const Bytes target = cubin.sections[section.info].data;
  for (size_t at = 0; const auto relocation = read_at<Elf64_Rel>(section.data, at);
       at += section.entry_size) {
    if (!slice(target, relocation->r_offset, reach_of(*relocation))) return false;
  }
  return true;
}

}  // namespace

bool is_tool_note(const Section& section) {
  return section.title == kToolNote && section.type == SHT_NOTE && section.address == 0 &&
         (section.flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR)) == 0;
}

CubinNumbering::CubinNumbering(const Cubin& cubin) : cubin_(cubin) {
  number_sections();
  for (size_t index = 0; index < cubin.sections.size(); ++index) {
    if (cubin.sections[index].is_symbols()) number_symbols(index);
    if (cubin.sections[index].type == SHT_STRTAB) number_strings(index);
  }
}

void CubinNumbering::number_sections() {
  uint32_t next = 0;
  sections_.reserve(cubin_.sections.size());
  for (const Section& section : cubin_.sections) {
    const bool inert = !sections_.empty() && (is_debug_data(section) || is_tool_note(section) ||
                                              is_debug_relocations(cubin_, section));
    sections_.push_back(inert ? kInert : next++);
  }
}

void CubinNumbering::number_symbols(uint64_t table) {
  const Section& section = cubin_.sections[table];
  require(section.entry_size == sizeof(Elf64_Sym) && section.size % sizeof(Elf64_Sym) == 0);
  if (first_symbol_table_ == 0) first_symbol_table_ = table;
  uint32_t next = 0;
  std::vector<uint32_t>& numbers = symbols_[table];
  for_each_record<Elf64_Sym>(section.data, [&](const Elf64_Sym& symbol) {
    const bool inert = !numbers.empty() && symbol.st_shndx < sections_.size() &&
                       !is_kept(symbol.st_shndx) &&
                       symbol.st_info == ELF64_ST_INFO(STB_LOCAL, STT_SECTION) &&
                       symbol.st_other == 0 && symbol.st_value == 0 && symbol.st_size == 0;
    numbers.push_back(inert ? kInert : next++);
    if (!inert) return;
    // Under a kernel's name, it could stand in for that kernel in a look-up by name.
    const auto name = section.link < cubin_.sections.size()
                          ? string_at(cubin_.sections[section.link].data, symbol.st_name)
                          : std::nullopt;
    require(name && (name->empty() || is_inert_name(*name)));
  });
}

void CubinNumbering::number_strings(uint64_t table) {
  const Bytes data = cubin_.sections[table].data;
  require(data.ends_with('\0'));
  StringTable& strings = strings_[table];
  strings.kept.reserve(data.size());
  for (size_t start = 0; start < data.size();) {
    const std::string_view text = up_to_nul(data.substr(start));
    if (!is_inert_name(text)) {
      strings.kept_starts.push_back(static_cast<uint32_t>(start));
      strings.kept.append(text).push_back('\0');
    }
    start += text.size() + 1;
  }
}

uint64_t CubinNumbering::look_up(const std::vector<uint32_t>& numbers, uint64_t index) {
  const uint32_t number = index < numbers.size() ? numbers[index] : kInert;
  require(number != kInert);
  return number;
}

uint64_t CubinNumbering::kept_symbols_before(uint64_t table, uint64_t index) {
  const std::vector<uint32_t>& numbers = symbols_[table];
  const uint64_t within = std::min<uint64_t>(index, numbers.size());
  return index - std::count(numbers.data(), numbers.data() + within, kInert);
}

uint64_t CubinNumbering::string(uint64_t table, uint64_t offset) {
  const std::vector<uint32_t>& starts = strings_[table].kept_starts;
  const auto found = std::lower_bound(starts.begin(), starts.end(), offset);
  require(found != starts.end() && *found == offset);
  return found - starts.begin();
}

std::vector<uint64_t> CubinNumbering::inert_indexes() {
  std::vector<uint64_t> indexes;
  for (uint64_t section = 0; section < sections_.size(); ++section) {
    if (!is_kept(section)) indexes.push_back(section);
    if (!cubin_.sections[section].is_symbols()) continue;
    const std::vector<uint32_t>& numbers = symbols_[section];
    for (uint64_t symbol = 0; symbol < numbers.size(); ++symbol) {
      if (numbers[symbol] == kInert) indexes.push_back(section << 32 | symbol);
    }
  }
  return indexes;
}

}  // namespace cuwarden

#include "gpucode/cubin_canonical.h"

#include "gpucode/build_names.h"
#include "gpucode/cubin_attributes.h"
#include "gpucode/cubin_layout.h"
#include "gpucode/cubin_paths.h"

namespace cuwarden {
namespace {

constexpr uint64_t kToolNoteLink = UINT64_MAX;

struct Pair {
  uint32_t first;
  uint32_t second;
};

// Types whose contents are known to hold no index of a section, a symbol or a string.
bool is_plain_type(uint32_t type) {
  const bool memory = type >= 0x70000007 && type <= 0x7000000B;
  const bool constant_bank = (type >= 0x70000064 && type <= 0x7000007F) || type == 0x70000084;
  return type == SHT_NULL || type == SHT_PROGBITS || type == SHT_NOTE || type == SHT_NOBITS ||
         type == 0x70000015 || type == kCompatSection || memory || constant_bank;
}

// All in which the schemes differ. The defaults are those of code1.
struct SchemeRules {
  std::string_view label = kCubinKind;
  SegmentEdges edges = SegmentEdges::kFirstSection;
  BuildNames names;
  CubinPaths paths;
};

class CanonicalForm {
 public:
  CanonicalForm(const Cubin& cubin, const std::vector<Digest>& instructions, SchemeRules rules)
      : cubin_(cubin), code_digests_(instructions), rules_(std::move(rules)), numbering_(cubin) {}

  std::optional<CanonicalDigests> digests() {
    add_layout(cubin_, numbering_, data_);
    add_segments(cubin_, rules_.edges, numbering_, attributes_, data_);
    add_file_header();
    for (size_t index = 0; index < cubin_.sections.size() && numbering_.is_regular(); ++index) {
      if (!numbering_.is_kept(index)) continue;
      add_section_header(index);
      add_contents(index);
    }
    if (!numbering_.is_regular()) return std::nullopt;
    // What is not understood may hold raw indexes, so these must keep their meaning.
    if (!understood_) {
      for (const uint64_t index : numbering_.inert_indexes()) attributes_.number(index);
    }
    const Digest instructions = instructions_.finish();
    const Digest attributes = attributes_.finish();
    DigestInput whole;
    whole.bytes(rules_.label).digest(instructions).digest(attributes).digest(data_.finish());
    return CanonicalDigests{whole.finish(), {abbreviate(instructions), abbreviate(attributes)}};
  }

 private:
  void add_file_header() {
    cw_elf_header header = cubin_.header;
    header.section_table = 0;
    if (header.segment_count != 0) header.segment_table = 0;
    header.section_count = static_cast<uint16_t>(numbering_.kept_sections());
    header.names_section = static_cast<uint16_t>(numbering_.section(header.names_section));
    if (cubin_.abi_version() >= 8) {
      // The top byte is the index of the note that describes the target.
      const auto note = static_cast<uint32_t>(numbering_.section(header.flags >> 24));
      header.flags = note << 24 | (header.flags & 0xFFFFFF);
    }
    attributes_.bytes(bytes_of(header));
  }

  void add_section_header(size_t index) {
    const Section& section = cubin_.sections[index];
    attributes_.number(numbering_.string(cubin_.header.names_section, section.name));
    attributes_.number(section.type).number(section.flags).number(section.address);
    attributes_.number(section.alignment).number(section.entry_size);
    attributes_.number(link_of(section)).number(info_of(index));
  }

  uint64_t link_of(const Section& section) {
    // The note on the target always links to the note on the tools.
    const bool to_tool_note = section.type == SHT_NOTE && section.link < cubin_.sections.size() &&
                              is_tool_note(cubin_.sections[section.link]);
    return to_tool_note ? kToolNoteLink : numbering_.section(section.link);
  }

  uint64_t info_of(size_t index) {
    const Section& section = cubin_.sections[index];
    if (section.is_symbols()) return numbering_.kept_symbols_before(index, section.info);
    if (section.is_code()) {
      // A register count in the top byte, and the function's symbol below it.
      return (section.info & 0xFF000000) |
             numbering_.symbol(numbering_.symbols_of(section), section.info & 0xFFFFFF);
    }
    if (section.type == SHT_NOTE && (section.flags & SHF_INFO_LINK) == 0) return section.info;
    return numbering_.section(section.info);
  }

  void add_contents(size_t index) {
    const Section& section = cubin_.sections[index];
    if (section.type == kMercuryTextSection) {
      // Its first word is the index of its ordinary twin.
      attributes_.number(
          numbering_.section(read_at<uint32_t>(section.data, 0).value_or(UINT32_MAX)));
      instructions_.digest(code_digests_[index]);
    } else if (section.is_code()) {
      numbering_.require(section.type == SHT_PROGBITS);
      instructions_.digest(code_digests_[index]);
    } else if (section.is_data()) {
      understood_ = understood_ && is_plain_type(section.type);
      add_data(section);
    } else {
      add_metadata(index);
    }
  }

  void add_data(const Section& section) {
    if (rules_.paths.lie_in(section)) {
      const std::string kept = rules_.paths.data_without_paths();
      data_.number(kept.size()).bytes(kept);
    } else {
      data_.number(section.size).bytes(section.data);
    }
  }

  void add_metadata(size_t index) {
    const Section& section = cubin_.sections[index];
    if (section.type == SHT_STRTAB) {
      rules_.names.add_text(attributes_, numbering_.kept_strings(index));
    } else if (section.is_symbols()) {
      add_symbols(index);
    } else if (section.is_relocations()) {
      add_relocations(section);
    } else if (section.type == kInfoSection || section.type == kMercuryInfoSection) {
      understood_ = add_attributes(section, numbering_, attributes_) && understood_;
    } else if (section.type == kCallGraphSection || section.type == kMercuryCallGraphSection ||
               section.type == kPrototypeSection) {
      add_calls(section);
    } else {
      understood_ = understood_ && is_plain_type(section.type);
      attributes_.number(section.size).bytes(section.data);
    }
  }

  void add_symbols(size_t table) {
    const Section& section = cubin_.sections[table];
    attributes_.number(numbering_.kept_symbols_before(table, section.size / sizeof(Elf64_Sym)));
    uint64_t index = 0;
    for_each_record<Elf64_Sym>(section.data, [&](Elf64_Sym symbol) {
      if (!numbering_.is_symbol_kept(table, index++)) return;
      symbol.st_name = static_cast<uint32_t>(numbering_.string(section.link, symbol.st_name));
      if (symbol.st_shndx < SHN_LORESERVE) {
        if (symbol.st_shndx < cubin_.sections.size() &&
            cubin_.sections[symbol.st_shndx].is_data()) {
          if (rules_.paths.lie_in(cubin_.sections[symbol.st_shndx]))
            symbol = rules_.paths.symbol_without_paths(symbol);
          data_.number(std::exchange(symbol.st_value, 0)).number(std::exchange(symbol.st_size, 0));
        }
        symbol.st_shndx = static_cast<uint16_t>(numbering_.section(symbol.st_shndx));
      }
      attributes_.bytes(bytes_of(symbol));
    });
  }

  void add_relocations(const Section& section) {
    const size_t size = section.relocation_size();
    numbering_.require(section.entry_size == size && section.size % size == 0);
    const uint64_t symbols = numbering_.symbols_of(section);
    attributes_.number(section.size);
    for (size_t at = 0; const auto relocation = read_at<Elf64_Rel>(section.data, at); at += size) {
      const uint64_t symbol = numbering_.symbol(symbols, ELF64_R_SYM(relocation->r_info));
      attributes_.number(relocation->r_offset);
      attributes_.number(ELF64_R_INFO(symbol, ELF64_R_TYPE(relocation->r_info)));
      if (size == sizeof(Elf64_Rela)) {
        attributes_.number(read_at<uint64_t>(section.data, at + sizeof(Elf64_Rel)).value_or(0));
      }
    }
  }

  // Both hold pairs of a function and either another function or the string of a prototype. In a
  // call graph, a pair (0, -n) starts list n, and lists 2 and 3 are those with prototypes.
  void add_calls(const Section& section) {
    const uint64_t symbols = numbering_.symbols_of(section);
    numbering_.require(section.size % sizeof(Pair) == 0 && symbols < cubin_.sections.size());
    if (!numbering_.is_regular()) return;
    const uint64_t strings = cubin_.sections[symbols].link;
    uint32_t list = section.type == kPrototypeSection ? 2 : 0;
    attributes_.number(section.size);
    for_each_record<Pair>(section.data, [&](Pair pair) {
      if (pair.first == 0 && pair.second > INT32_MAX) {
        list = -pair.second;
      } else {
        numbering_.require(list >= 1 && list <= 4);
        pair.first = static_cast<uint32_t>(numbering_.symbol(symbols, pair.first));
        pair.second =
            static_cast<uint32_t>(list == 2 || list == 3 ? numbering_.string(strings, pair.second)
                                                         : numbering_.symbol(symbols, pair.second));
      }
      attributes_.number(uint64_t{pair.second} << 32 | pair.first);
    });
  }

  const Cubin& cubin_;
  const std::vector<Digest>& code_digests_;
  SchemeRules rules_;
  CubinNumbering numbering_;
  DigestInput instructions_;
  DigestInput attributes_;
  DigestInput data_;
  bool understood_ = true;
};

}  // namespace

std::optional<CanonicalDigests> canonical_digests(const Cubin& cubin,
                                                  const std::vector<Digest>& instructions) {
  return CanonicalForm(cubin, instructions, {}).digests();
}

std::optional<Digest> code2_digest(const Cubin& cubin, const std::vector<Digest>& instructions,
                                   const std::vector<Kernel>& kernels) {
  SchemeRules rules{"cubin code2", SegmentEdges::kStableSection, BuildNames(kernels),
                    CubinPaths(cubin)};
  const auto has_build_names = [&](const Section& section) {
    return section.type == SHT_STRTAB && rules.names.occur_in(section.data);
  };
  if (rules.paths.empty() &&
      std::none_of(cubin.sections.begin(), cubin.sections.end(), has_build_names)) {
    return std::nullopt;
  }
  const auto digests = CanonicalForm(cubin, instructions, std::move(rules)).digests();
  return digests ? std::optional(digests->code) : std::nullopt;
}

}  // namespace cuwarden

#include "platform/host_elf.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxSegments = 64;
constexpr size_t kMaxTags = 4096;
constexpr size_t kMaxNameSize = 4096;
// A linker leaves one of each name, and each costs its caller a pass over the modules.
constexpr size_t kMaxFatbinSections = 16;

Bytes from(Bytes bytes, uint64_t offset) {
  return offset <= bytes.size() ? bytes.substr(offset) : Bytes();
}

std::string_view name_at(Bytes names, uint64_t offset) {
  return up_to_nul(from(names, offset).substr(0, kMaxNameSize));
}

// The table of DT_GNU_HASH. A bucket starts a run of symbols, and the last link of a run is odd.
struct GnuHashTable {
  explicit GnuHashTable(Bytes table) {
    const auto word = [&](uint64_t index) -> uint64_t {
      return read_at<uint32_t>(table, 4 * index).value_or(0);
    };
    first_symbol = word(1);
    buckets = from(table, 16 + 8 * word(2)).substr(0, 4 * word(0));
    links = from(table, 16 + 8 * word(2) + 4 * word(0));
  }

  // The index after the run that starts at `index`.
  uint64_t end_of_run(uint64_t index) const {
    if (index == 0 || index < first_symbol) return index;
    while (read_at<uint32_t>(links, 4 * (index - first_symbol)).value_or(1) % 2 == 0) ++index;
    return index + 1;
  }

  uint64_t first_symbol;
  Bytes buckets;
  Bytes links;
};

}  // namespace

HostElf::HostElf(Bytes file) : file_(file) {
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (!header || !file.starts_with(ELFMAG) || header->e_ident[EI_CLASS] != ELFCLASS64 ||
      header->e_machine == EM_CUDA) {
    return;
  }
  header_ = *header;
  uint64_t dynamic = 0;
  const Bytes segments =
      from(file, header_.e_phoff).substr(0, header_.e_phnum * sizeof(Elf64_Phdr));
  for_each_record<Elf64_Phdr>(segments, [&](const Elf64_Phdr& segment) {
    if (segment.p_type == PT_DYNAMIC) dynamic = segment.p_vaddr;
    if (segment.p_type == PT_LOAD && segments_.size() < kMaxSegments &&
        segment.p_offset <= file.size()) {
      segments_.push_back(segment);
    }
  });
  const Bytes tags = dynamic == 0 ? Bytes() : bytes_at(dynamic);
  for (size_t i = 0; i < kMaxTags; ++i) {
    const auto entry = read_at<Elf64_Dyn>(tags, i * sizeof(Elf64_Dyn));
    if (!entry || entry->d_tag == DT_NULL) break;
    tags_.push_back(*entry);
  }
  symbols_ = table(DT_SYMTAB);
  strings_ = table(DT_STRTAB);
}

void HostElf::for_each_section(
    const std::function<void(std::string_view, const Elf64_Shdr&)>& visit) const {
  const Bytes sections =
      slice(file_, header_.e_shoff, header_.e_shnum * sizeof(Elf64_Shdr)).value_or(Bytes());
  const Elf64_Shdr names =
      read_at<Elf64_Shdr>(sections, header_.e_shstrndx * sizeof(Elf64_Shdr)).value_or(Elf64_Shdr{});
  for_each_record<Elf64_Shdr>(sections, [&](const Elf64_Shdr& section) {
    visit(name_at(from(file_, names.sh_offset).substr(0, names.sh_size), section.sh_name), section);
  });
}

bool HostElf::has_section(std::string_view name) const {
  bool found = false;
  for_each_section([&](std::string_view other, const Elf64_Shdr& section) {
    found = found || (other == name && section.sh_type != SHT_NOBITS);
  });
  return found;
}

std::vector<FileRange> HostElf::fatbin_sections() const {
  std::vector<FileRange> ranges;
  for_each_section([&](std::string_view name, const Elf64_Shdr& section) {
    if (section.sh_type == SHT_PROGBITS && (name == ".nv_fatbin" || name == "__nv_relfatbin") &&
        ranges.size() < kMaxFatbinSections &&
        section.sh_offset + section.sh_size >= section.sh_offset) {
      ranges.push_back({section.sh_offset, section.sh_size});
    }
  });
  return ranges;
}

std::vector<DynamicSymbol> HostElf::dynamic_symbols() const {
  std::vector<DynamicSymbol> symbols;
  for (uint64_t index = 0, count = symbol_count(); index < count; ++index) {
    if (const auto symbol = symbol_at(index)) symbols.push_back(*symbol);
  }
  return symbols;
}

std::string_view HostElf::soname() const {
  return name_at(strings_, tag(DT_SONAME));
}

// A job runs ahead while this reads the file from disk, so it looks at as few pages as it can.
std::optional<uint64_t> HostElf::find_symbol(std::string_view name) const {
  const GnuHashTable hashes(table(DT_GNU_HASH));
  uint64_t index = 0;
  uint64_t end = 0;
  if (const size_t buckets = hashes.buckets.size() / 4; buckets != 0) {
    uint32_t hash = 5381;
    for (const char c : name) hash = hash * 33 + static_cast<uint8_t>(c);
    index = read_at<uint32_t>(hashes.buckets, 4 * (hash % buckets)).value_or(0);
    end = hashes.end_of_run(index);
  } else {
    end = symbol_count();
  }
  for (; index < end; ++index) {
    const auto symbol = symbol_at(index);
    if (symbol && symbol->is_defined && symbol->name == name) return symbol->address;
  }
  return std::nullopt;
}

std::optional<uint64_t> HostElf::offset_of_code(uint64_t address) const {
  const Elf64_Phdr* segment = segment_of(address);
  if (segment == nullptr || (segment->p_flags & PF_X) == 0 || bytes_at(address).empty()) {
    return std::nullopt;
  }
  return segment->p_offset + (address - segment->p_vaddr);
}

bool HostElf::is_writable(uint64_t address) const {
  const Elf64_Phdr* segment = segment_of(address);
  return segment != nullptr && (segment->p_flags & PF_W) != 0;
}

std::pair<uint64_t, uint64_t> HostElf::segment_bounds(uint64_t address) const {
  const Elf64_Phdr* segment = segment_of(address);
  if (segment == nullptr) return {};
  return {segment->p_offset, segment->p_offset + segment->p_filesz};
}

Bytes HostElf::bytes_at(uint64_t address) const {
  const Elf64_Phdr* segment = segment_of(address);
  if (segment == nullptr) return {};
  return from(file_.substr(segment->p_offset, segment->p_filesz), address - segment->p_vaddr);
}

Bytes HostElf::relocations() const {
  return table(DT_RELA).substr(0, tag(DT_RELASZ));
}

bool HostElf::has_in_data(Bytes needle) const {
  return std::any_of(segments_.begin(), segments_.end(), [&](const Elf64_Phdr& segment) {
    return search(bytes_at(segment.p_vaddr), needle) != Bytes::npos;
  });
}

const Elf64_Phdr* HostElf::segment_of(uint64_t address) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (address >= segment.p_vaddr && address - segment.p_vaddr < segment.p_filesz) return &segment;
  }
  return nullptr;
}

uint64_t HostElf::tag(int64_t name) const {
  uint64_t value = 0;
  for (const Elf64_Dyn& entry : tags_) {
    if (entry.d_tag == name) value = entry.d_un.d_val;
  }
  return value;
}

uint64_t HostElf::symbol_count() const {
  const GnuHashTable hashes(table(DT_GNU_HASH));
  uint32_t last_run = 0;
  for_each_record<uint32_t>(hashes.buckets,
                            [&](uint32_t start) { last_run = std::max(last_run, start); });
  const uint64_t listed = read_at<uint32_t>(table(DT_HASH), 4).value_or(0);
  return std::min(std::max({listed, hashes.first_symbol, hashes.end_of_run(last_run)}),
                  symbols_.size() / sizeof(Elf64_Sym));
}

std::optional<DynamicSymbol> HostElf::symbol_at(uint64_t index) const {
  const auto symbol = read_at<Elf64_Sym>(symbols_, index * sizeof(Elf64_Sym));
  if (!symbol) return std::nullopt;
  return DynamicSymbol{name_at(strings_, symbol->st_name), symbol->st_shndx != SHN_UNDEF,
                       symbol->st_value, symbol->st_size};
}

}  // namespace cuwarden

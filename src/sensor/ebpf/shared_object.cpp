#include "sensor/ebpf/shared_object.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxSegments = 64;
constexpr size_t kMaxTags = 4096;
constexpr size_t kMaxNameSize = 256;

Bytes from(Bytes bytes, uint64_t offset) {
  return offset <= bytes.size() ? bytes.substr(offset) : Bytes();
}

}  // namespace

std::optional<SharedObject> SharedObject::parse(Bytes file) {
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (!header || !file.starts_with(ELFMAG) || header->e_ident[EI_CLASS] != ELFCLASS64 ||
      header->e_machine != EM_X86_64) {
    return std::nullopt;
  }
  SharedObject object(file);
  uint64_t dynamic = 0;
  const Bytes table = from(file, header->e_phoff).substr(0, header->e_phnum * sizeof(Elf64_Phdr));
  for_each_record<Elf64_Phdr>(table, [&](const Elf64_Phdr& segment) {
    if (segment.p_type == PT_DYNAMIC) dynamic = segment.p_vaddr;
    if (segment.p_type == PT_LOAD && object.segments_.size() < kMaxSegments &&
        segment.p_offset <= file.size()) {
      object.segments_.push_back(segment);
    }
  });
  if (dynamic == 0) return std::nullopt;
  const Bytes tags = object.bytes_at(dynamic);
  for (size_t i = 0; i < kMaxTags; ++i) {
    const auto entry = read_at<Elf64_Dyn>(tags, i * sizeof(Elf64_Dyn));
    if (!entry || entry->d_tag == DT_NULL) break;
    object.tags_.push_back(*entry);
  }
  object.symbols_ = object.table(DT_SYMTAB);
  object.strings_ = object.table(DT_STRTAB);
  return object;
}

std::string_view SharedObject::soname() const {
  return string_at(tag(DT_SONAME));
}

std::optional<uint64_t> SharedObject::find_symbol(std::string_view name) const {
  return tag(DT_GNU_HASH) != 0 ? find_by_gnu_hash(name) : find_by_search(name);
}

std::optional<uint64_t> SharedObject::offset_of_code(uint64_t address) const {
  const Elf64_Phdr* segment = segment_of(address);
  if (segment == nullptr || (segment->p_flags & PF_X) == 0 || bytes_at(address).empty()) {
    return std::nullopt;
  }
  return segment->p_offset + (address - segment->p_vaddr);
}

bool SharedObject::is_writable(uint64_t address) const {
  const Elf64_Phdr* segment = segment_of(address);
  return segment != nullptr && (segment->p_flags & PF_W) != 0;
}

std::pair<uint64_t, uint64_t> SharedObject::segment_bounds(uint64_t address) const {
  const Elf64_Phdr* segment = segment_of(address);
  if (segment == nullptr) return {};
  return {segment->p_offset, segment->p_offset + segment->p_filesz};
}

Bytes SharedObject::bytes_at(uint64_t address) const {
  const Elf64_Phdr* segment = segment_of(address);
  if (segment == nullptr) return {};
  return from(file_.substr(segment->p_offset, segment->p_filesz), address - segment->p_vaddr);
}

Bytes SharedObject::relocations() const {
  return table(DT_RELA).substr(0, tag(DT_RELASZ));
}

bool SharedObject::has_in_data(Bytes needle) const {
  return std::any_of(segments_.begin(), segments_.end(), [&](const Elf64_Phdr& segment) {
    return search(bytes_at(segment.p_vaddr), needle) != Bytes::npos;
  });
}

const Elf64_Phdr* SharedObject::segment_of(uint64_t address) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (address >= segment.p_vaddr && address - segment.p_vaddr < segment.p_filesz) return &segment;
  }
  return nullptr;
}

uint64_t SharedObject::tag(int64_t name) const {
  uint64_t value = 0;
  for (const Elf64_Dyn& entry : tags_) {
    if (entry.d_tag == name) value = entry.d_un.d_val;
  }
  return value;
}

std::string_view SharedObject::string_at(uint64_t offset) const {
  return up_to_nul(from(strings_, offset).substr(0, kMaxNameSize));
}

std::optional<uint64_t> SharedObject::address_if_named(uint64_t index,
                                                       std::string_view name) const {
  const auto symbol = read_at<Elf64_Sym>(symbols_, index * sizeof(Elf64_Sym));
  if (!symbol || symbol->st_shndx == SHN_UNDEF || string_at(symbol->st_name) != name) {
    return std::nullopt;
  }
  return symbol->st_value;
}

std::optional<uint64_t> SharedObject::find_by_gnu_hash(std::string_view name) const {
  struct Header {
    uint32_t bucket_count, first_symbol, filter_words, filter_shift;
  };
  const Bytes hashes = table(DT_GNU_HASH);
  const auto header = read_at<Header>(hashes, 0);
  if (!header || header->bucket_count == 0) return std::nullopt;
  uint32_t hash = 5381;
  for (const char c : name) hash = hash * 33 + static_cast<uint8_t>(c);
  const Bytes buckets = from(hashes, sizeof(Header) + uint64_t{8} * header->filter_words);
  const Bytes chains = from(buckets, uint64_t{4} * header->bucket_count);
  uint64_t index =
      read_at<uint32_t>(buckets, uint64_t{4} * (hash % header->bucket_count)).value_or(0);
  if (index == 0 || index < header->first_symbol) return std::nullopt;
  for (; const auto link = read_at<uint32_t>(chains, 4 * (index - header->first_symbol)); ++index) {
    if ((*link | 1) == (hash | 1)) {
      if (const auto address = address_if_named(index, name)) return address;
    }
    if ((*link & 1) != 0) break;
  }
  return std::nullopt;
}

std::optional<uint64_t> SharedObject::find_by_search(std::string_view name) const {
  const uint64_t count = std::min<uint64_t>(read_at<uint32_t>(table(DT_HASH), 4).value_or(0),
                                            symbols_.size() / sizeof(Elf64_Sym));
  for (uint64_t index = 0; index < count; ++index) {
    if (const auto address = address_if_named(index, name)) return address;
  }
  return std::nullopt;
}

}  // namespace cuwarden

#include "sensor/inprocess/library/loaded_object.h"

#include <sys/mman.h>

#include "sensor/inprocess/library/system.h"

namespace cuwarden::sensor {
namespace {

std::span<const Elf64_Phdr> segments_at(uintptr_t base) {
  const auto* header = pointer_to<const Elf64_Ehdr>(base);
  if (readable_bytes(header, sizeof *header) < sizeof *header ||
      std::string_view(pointer_to<const char>(base), SELFMAG) != ELFMAG) {
    return {};
  }
  const std::span segments(pointer_to<const Elf64_Phdr>(base + header->e_phoff), header->e_phnum);
  if (readable_bytes(segments.data(), segments.size_bytes()) < segments.size_bytes()) return {};
  return segments;
}

bool write_protected(uintptr_t& slot, uintptr_t value, int protection) {
  const uintptr_t page = address_of(&slot) & ~(kPageSize - 1);
  const bool read_only = (protection & PROT_WRITE) == 0;
  // It stays executable throughout, as SELinux may not let a changed page become so again.
  if (read_only && call(SYS_mprotect, page, kPageSize, protection | PROT_WRITE) != 0) return false;
  __atomic_store_n(&slot, value, __ATOMIC_RELEASE);
  if (read_only) call(SYS_mprotect, page, kPageSize, protection);
  return true;
}

}  // namespace

LoadedObject::LoadedObject(const link_map& map) : base_(map.l_addr), segments_(segments_at(base_)) {
  for (const Elf64_Dyn* entry = map.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    const uint64_t value = entry->d_un.d_val;
    // The loader has added the base already, unless the dynamic section is read-only.
    const uintptr_t address = value < base_ ? base_ + value : value;
    if (entry->d_tag == DT_SYMTAB) symbols_ = pointer_to<Elf64_Sym>(address);
    if (entry->d_tag == DT_STRTAB) strings_ = pointer_to<const char>(address);
    if (entry->d_tag == DT_GNU_HASH) gnu_hash_ = pointer_to<const uint32_t>(address);
    if (entry->d_tag == DT_HASH) classic_hash_ = pointer_to<const uint32_t>(address);
    if (entry->d_tag == DT_SONAME) soname_ = value;
    if (entry->d_tag == DT_FLAGS) flags_ = value;
  }
}

std::string_view LoadedObject::soname() const {
  return strings_ != nullptr ? strings_ + soname_ : "";
}

const Elf64_Phdr* LoadedObject::segment(uint32_t type) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == type) return &segment;
  }
  return nullptr;
}

bool LoadedObject::defines(const Elf64_Sym& symbol, std::string_view name) const {
  return symbol.st_shndx != SHN_UNDEF && name == strings_ + symbol.st_name;
}

Elf64_Sym* LoadedObject::find(std::string_view name, const Elf64_Sym* previous) const {
  if (symbols_ == nullptr || strings_ == nullptr) return nullptr;
  if (gnu_hash_ != nullptr) return find_by_gnu_hash(name, previous);
  const uint32_t count = classic_hash_ != nullptr ? classic_hash_[1] : 0;
  for (Elf64_Sym& symbol : std::span(symbols_, count)) {
    if (&symbol > previous && defines(symbol, name)) return &symbol;
  }
  return nullptr;
}

Elf64_Sym* LoadedObject::find_by_gnu_hash(std::string_view name, const Elf64_Sym* previous) const {
  const uint32_t bucket_count = gnu_hash_[0];
  const uint32_t first_hashed = gnu_hash_[1];
  const uint32_t* buckets = gnu_hash_ + 4 + 2 * size_t{gnu_hash_[2]};
  const uint32_t* chains = buckets + bucket_count;
  uint32_t hash = 5381;
  for (const char c : name) hash = hash * 33 + static_cast<uint8_t>(c);
  uint32_t index = bucket_count != 0 ? buckets[hash % bucket_count] : 0;
  if (index == 0 || index < first_hashed) return nullptr;
  for (;; ++index) {
    const uint32_t link = chains[index - first_hashed];
    Elf64_Sym& symbol = symbols_[index];
    if ((link | 1) == (hash | 1) && &symbol > previous && defines(symbol, name)) return &symbol;
    if ((link & 1) != 0) return nullptr;
  }
}

uintptr_t LoadedObject::address(std::string_view name) const {
  const Elf64_Sym* symbol = find(name);
  return symbol != nullptr ? address(*symbol) : 0;
}

// -1 outside the object.
int LoadedObject::protection_at(uintptr_t address) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_LOAD || address - (base_ + segment.p_vaddr) >= segment.p_memsz)
      continue;
    return PROT_READ | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
           ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  }
  return -1;
}

bool LoadedObject::redirect(Elf64_Sym& symbol, uintptr_t replacement) const {
  const int protection = protection_at(address_of(&symbol.st_value));
  return protection >= 0 && write_protected(symbol.st_value, replacement - base_, protection);
}

bool LoadedObject::overwrite(uintptr_t& slot, uintptr_t value) const {
  const uintptr_t address = address_of(&slot);
  int protection = protection_at(address);
  if (const Elf64_Phdr* relro = segment(PT_GNU_RELRO)) {
    const uintptr_t start = base_ + relro->p_vaddr;
    if (address >= start && address < ((start + relro->p_memsz) & ~(kPageSize - 1))) {
      protection = PROT_READ;
    }
  }
  return protection >= 0 && write_protected(slot, value, protection);
}

}  // namespace cuwarden::sensor

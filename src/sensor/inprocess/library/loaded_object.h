#pragma once

#include <link.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace cuwarden::sensor {

// A program or library that the dynamic loader has mapped, and may not have relocated yet.
class LoadedObject {
 public:
  constexpr LoadedObject() = default;
  explicit LoadedObject(const link_map& map);

  std::string_view soname() const;
  bool needs_static_tls() const { return (flags_ & DF_STATIC_TLS) != 0; }
  const Elf64_Phdr* segment(uint32_t type) const;

  // The next definition of `name`. There can be one for each symbol version.
  Elf64_Sym* find(std::string_view name, const Elf64_Sym* previous = nullptr) const;
  uintptr_t address(const Elf64_Sym& symbol) const { return base_ + symbol.st_value; }
  uintptr_t address(std::string_view name) const;

  // Makes every later look-up of the symbol, by the loader or by dlsym, give `replacement`.
  bool redirect(Elf64_Sym& symbol, uintptr_t replacement) const;
  // Writes a pointer in the relocated object, even where it is read-only by now.
  bool overwrite(uintptr_t& slot, uintptr_t value) const;

 private:
  int protection_at(uintptr_t address) const;
  Elf64_Sym* find_by_gnu_hash(std::string_view name, const Elf64_Sym* previous) const;
  bool defines(const Elf64_Sym& symbol, std::string_view name) const;

  uintptr_t base_ = 0;
  std::span<const Elf64_Phdr> segments_;
  Elf64_Sym* symbols_ = nullptr;
  const char* strings_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* classic_hash_ = nullptr;
  uint64_t soname_ = 0;
  uint64_t flags_ = 0;
};

}  // namespace cuwarden::sensor

#pragma once

#include "gpucode/cubin.h"

namespace cuwarden {

// Where Triton's assert paths lie in a cubin's initialised data, and what that data would be
// without them. The assembler sorts objects by size, so a path's place changes with its length.
class CubinPaths {
 public:
  CubinPaths() = default;
  // Finds none unless all can be cut out without changing what any other reference leads to.
  explicit CubinPaths(const Cubin& cubin);

  bool empty() const { return paths_.empty(); }
  // True for the section that holds them, and for its Mercury twin.
  bool lie_in(const Section& section) const;
  // These two are for such a section, and for a symbol in it. A path's own value and size become 0.
  std::string data_without_paths() const;
  Elf64_Sym symbol_without_paths(Elf64_Sym symbol) const;

 private:
  struct Path {
    uint64_t offset;
    uint64_t size;
    std::string_view name;

    auto operator<=>(const Path&) const = default;
  };

  bool collect(const Cubin& cubin, const Section& table);
  bool is_followed_by_text() const;
  bool symbols_keep_clear(const Cubin& cubin, const Section& table) const;
  bool relocations_keep_clear(const Cubin& cubin, const Section& relocations) const;

  const Section* holder_ = nullptr;
  std::vector<Path> paths_;  // In order, and apart.
};

}  // namespace cuwarden

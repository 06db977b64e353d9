#include "gpucode/cubin_paths.h"

#include "gpucode/assert_paths.h"

namespace cuwarden {
namespace {

// One for each source file that has an assertion. Each symbol is compared with all of them.
constexpr size_t kMaxPaths = 64;

const Section* section_at(const Cubin& cubin, uint64_t index) {
  return index < cubin.sections.size() ? &cubin.sections[index] : nullptr;
}

Bytes names_of(const Cubin& cubin, const Section& table) {
  const Section* names = section_at(cubin, table.link);
  return names != nullptr ? names->data : Bytes();
}

}  // namespace

CubinPaths::CubinPaths(const Cubin& cubin) {
  const auto table = std::find_if(cubin.sections.begin(), cubin.sections.end(),
                                  [](const Section& section) { return section.is_symbols(); });
  if (table == cubin.sections.end() ||
      search(names_of(cubin, *table), kAssertPathPrefix) == Bytes::npos) {
    return;
  }
  const auto keeps_clear = [&](const Section& section) {
    if (section.is_symbols()) return symbols_keep_clear(cubin, section);
    return !section.is_relocations() || relocations_keep_clear(cubin, section);
  };
  if (!collect(cubin, *table) || !is_followed_by_text() ||
      !std::all_of(cubin.sections.begin(), cubin.sections.end(), keeps_clear)) {
    paths_.clear();
  }
}

bool CubinPaths::collect(const Cubin& cubin, const Section& table) {
  bool asserts = false;
  for (size_t at = 0; const auto symbol = read_at<Elf64_Sym>(table.data, at);
       at += sizeof(Elf64_Sym)) {
    const std::string_view name = string_at(names_of(cubin, table), symbol->st_name).value_or("");
    asserts = asserts || name == kAssertFunction;
    if (!is_assert_path_name(name)) continue;
    const Section* section = section_at(cubin, symbol->st_shndx);
    if (section == nullptr || !section->is_data() || section->title != ".nv.global.init" ||
        (holder_ != nullptr && section != holder_) || paths_.size() == kMaxPaths ||
        !is_assert_path(slice(section->data, symbol->st_value, symbol->st_size).value_or(""))) {
      return false;
    }
    holder_ = section;
    paths_.push_back({symbol->st_value, symbol->st_size, name});
  }
  std::sort(paths_.begin(), paths_.end());
  const auto overlap = [](const Path& left, const Path& right) {
    return left.offset + left.size > right.offset;
  };
  return asserts && !paths_.empty() &&
         std::adjacent_find(paths_.begin(), paths_.end(), overlap) == paths_.end();
}

// What follows a path moves with its length, so it must be strings, which need no alignment.
bool CubinPaths::is_followed_by_text() const {
  const Bytes rest = holder_->data.substr(paths_.front().offset);
  return std::all_of(rest.begin(), rest.end(),
                     [](uint8_t c) { return c >= ' ' || c == '\0' || c == '\n' || c == '\t'; });
}

bool CubinPaths::symbols_keep_clear(const Cubin& cubin, const Section& table) const {
  bool clear = true;
  for_each_record<Elf64_Sym>(table.data, [&](const Elf64_Sym& symbol) {
    const Section* section = section_at(cubin, symbol.st_shndx);
    if (!clear || section == nullptr || !lie_in(*section)) return;
    const Path object{symbol.st_value, symbol.st_size,
                      string_at(names_of(cubin, table), symbol.st_name).value_or("")};
    if (is_assert_path_name(object.name)) {
      clear = ELF64_ST_BIND(symbol.st_info) == STB_LOCAL &&
              std::binary_search(paths_.begin(), paths_.end(), object);
    } else if (object.size == 0) {
      // Elsewhere, it could mark either end of a path, and those become one place.
      clear = object.offset == 0;
    } else {
      clear = slice(section->data, object.offset, object.size) &&
              std::all_of(paths_.begin(), paths_.end(), [&](const Path& path) {
                return object.offset + object.size <= path.offset ||
                       object.offset >= path.offset + path.size;
              });
    }
  });
  return clear;
}

// An offset from the start of the section would lead to other bytes once a path has moved.
bool CubinPaths::relocations_keep_clear(const Cubin& cubin, const Section& relocations) const {
  const Section* target = section_at(cubin, relocations.info);
  const Section* table = section_at(cubin, relocations.link);
  if (target == nullptr || table == nullptr || !table->is_symbols() || lie_in(*target))
    return false;
  if (!target->is_code() && !target->is_data()) return true;
  for (size_t at = 0; const auto relocation = read_at<Elf64_Rel>(relocations.data, at);
       at += relocations.relocation_size()) {
    const auto symbol =
        read_at<Elf64_Sym>(table->data, ELF64_R_SYM(relocation->r_info) * sizeof(Elf64_Sym));
    if (!symbol) return false;
    const Section* section = section_at(cubin, symbol->st_shndx);
    if (section != nullptr && lie_in(*section) && symbol->st_size == 0) return false;
  }
  return true;
}

bool CubinPaths::lie_in(const Section& section) const {
  return !paths_.empty() && section.is_data() && section.offset == holder_->offset &&
         section.data.size() == holder_->data.size();
}

std::string CubinPaths::data_without_paths() const {
  std::string kept;
  uint64_t done = 0;
  for (const Path& path : paths_) {
    kept += holder_->data.substr(done, path.offset - done);
    done = path.offset + path.size;
  }
  return kept.append(holder_->data.substr(done));
}

Elf64_Sym CubinPaths::symbol_without_paths(Elf64_Sym symbol) const {
  uint64_t cut = 0;
  for (const Path& path : paths_) {
    if (path.offset == symbol.st_value && path.size == symbol.st_size) {
      symbol.st_value = symbol.st_size = 0;
      return symbol;
    }
    if (path.offset < symbol.st_value) cut += path.size;
  }
  symbol.st_value -= cut;
  return symbol;
}

}  // namespace cuwarden

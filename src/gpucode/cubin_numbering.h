#pragma once

#include <unordered_map>
#include <vector>

#include "gpucode/cubin.h"

namespace cuwarden {

// Decides which sections, symbols and strings of a cubin are inert, and numbers the others as if
// those were not there. Asking for the number of something inert or missing means that something
// kept refers to it; the cubin is then irregular, and must be hashed as stored.
class CubinNumbering {
 public:
  explicit CubinNumbering(const Cubin& cubin);

  bool is_kept(uint64_t section) const {
    return section < sections_.size() && sections_[section] != kInert;
  }
  uint64_t section(uint64_t index) { return look_up(sections_, index); }
  uint64_t kept_sections() const {
    return sections_.size() - std::count(sections_.begin(), sections_.end(), kInert);
  }

  // The symbol table that `section` refers to.
  uint64_t symbols_of(const Section& section) const {
    return section.link != 0 ? section.link : first_symbol_table_;
  }
  bool is_symbol_kept(uint64_t table, uint64_t index) {
    return symbols_[table].at(index) != kInert;
  }
  uint64_t symbol(uint64_t table, uint64_t index) { return look_up(symbols_[table], index); }
  uint64_t kept_symbols_before(uint64_t table, uint64_t index);

  uint64_t string(uint64_t table, uint64_t offset);
  // The table without its inert strings.
  Bytes kept_strings(uint64_t table) { return strings_[table].kept; }

  // The indexes of all inert sections and symbols.
  std::vector<uint64_t> inert_indexes();

  void require(bool condition) { regular_ = regular_ && condition; }
  bool is_regular() const { return regular_; }

 private:
  static constexpr uint32_t kInert = UINT32_MAX;

  struct StringTable {
    std::vector<uint32_t> kept_starts;
    std::string kept;
  };

  uint64_t look_up(const std::vector<uint32_t>& numbers, uint64_t index);
  void number_sections();
  void number_symbols(uint64_t table);
  void number_strings(uint64_t table);

  const Cubin& cubin_;
  std::vector<uint32_t> sections_;
  std::unordered_map<uint64_t, std::vector<uint32_t>> symbols_;
  std::unordered_map<uint64_t, StringTable> strings_;
  uint64_t first_symbol_table_ = 0;
  bool regular_ = true;
};

bool is_tool_note(const Section& section);

}  // namespace cuwarden

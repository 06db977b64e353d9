#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "base/json_reader.h"
#include "baseline/baseline.h"

namespace cuwarden {

// The module records of one baseline, sorted by digest. A job needs few of them, so each stays
// text until its first use. Threads may share a finished table.
class ModuleTable {
 public:
  class Builder;

  size_t size() const { return lines_.size(); }
  const Digest& digest_at(size_t index) const { return lines_[index].digest; }
  std::optional<size_t> index_of(const Digest& digest) const;
  // Without its kernel detail. It lasts as long as the table.
  Result<const ModuleRecord*> record_at(size_t index) const;
  // The same, for a caller that goes through all of them and keeps little.
  Result<ModuleRecord> parse_at(size_t index) const;
  // Equal for two lines that differ at most in their sources.
  uint64_t hash_of_code_at(size_t index) const;

  // The modules that may have an image with this code digest, of any scheme.
  std::vector<size_t> candidates_for_code(const Digest& code) const;
  // Does now what the first such search would have to.
  void index_code() const;

 private:
  // It keeps alive the block of memory that it lies in, which may be another table's.
  struct Text {
    std::shared_ptr<const char> start;
    size_t size = 0;

    std::string_view view() const { return {start.get(), size}; }
  };
  // Container images that have one library hold it at different paths, so a line is kept in two
  // parts. The first is shared between baselines, and the second within one.
  struct Line {
    Digest digest;
    Text code;
    Text sources;
    mutable std::unique_ptr<const ModuleRecord> record;
  };

  Result<ModuleRecord> parse(const Line& line) const;

  std::vector<Line> lines_;
  mutable std::mutex mutex_;
  mutable JsonDocument document_;
  mutable std::once_flag code_indexed_;
  mutable std::vector<std::pair<uint64_t, size_t>> by_code_;  // By the start of a code digest.
};

class ModuleTable::Builder {
 public:
  // What the new table has in common with the `others` takes no more memory.
  Builder(ModuleTable& table, std::span<const ModuleTable* const> others);

  // Fails unless the digests rise.
  Status add(const Digest& digest, std::string_view line);

 private:
  struct Cursor {
    const ModuleTable* table;
    size_t index = 0;
  };

  Text copy_of(std::string_view text);
  Text code_of(const Digest& digest, std::string_view text);
  Text sources_of(std::string_view text);

  ModuleTable& table_;
  std::vector<Cursor> others_;
  std::shared_ptr<std::string> block_;
  std::unordered_map<std::string_view, Text> sources_;
};

}  // namespace cuwarden

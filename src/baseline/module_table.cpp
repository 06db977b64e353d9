#include "baseline/module_table.h"

#include "baseline/records.h"

namespace cuwarden {
namespace {

constexpr size_t kBlockSize = 64 << 10;
constexpr std::string_view kSourcesField = R"("sources":)";

// Parsing 30,000 records takes ten times as long, and a kill may be waiting. A candidate's record
// is checked before it counts, and a digest that is spelt with escapes only vouches for nothing.
template <class Visit>
void for_each_code_start(std::string_view text, Visit visit) {
  for (size_t at = 0; (at = text.find("\"code", at)) != std::string_view::npos;) {
    at += 1;
    const std::string_view value = text.substr(at);
    for (const std::string_view scheme : {kCodeScheme, kCode2Scheme}) {
      uint64_t start = 0;
      if (value.starts_with(scheme) && value.substr(scheme.size()).starts_with(':') &&
          from_hex(value.substr(scheme.size() + 1, 2 * sizeof start), &start, sizeof start)) {
        visit(start);
      }
    }
  }
}

}  // namespace

std::optional<size_t> ModuleTable::index_of(const Digest& digest) const {
  const auto line = std::ranges::lower_bound(lines_, digest, {}, &Line::digest);
  if (line == lines_.end() || line->digest != digest) return std::nullopt;
  return line - lines_.begin();
}

Result<ModuleRecord> ModuleTable::parse(const Line& line) const {
  const auto read = [&]() -> Result<ModuleRecord> {
    const std::string text = std::string(line.code.view()).append(line.sources.view());
    const JsonObject object = TRY(document_.parse(text));
    if (object.text("type") != kModuleType)
      return fail("a \"{}\" record was expected", kModuleType);
    ModuleRecord record = parse_module(object);
    TRY(document_.check());
    return record;
  };
  auto record = read();
  if (record) return record;
  return std::move(record).about(fmt::format("line {}", 2 + (&line - lines_.data())));
}

Result<ModuleRecord> ModuleTable::parse_at(size_t index) const {
  const std::lock_guard lock(mutex_);
  return parse(lines_[index]);
}

Result<const ModuleRecord*> ModuleTable::record_at(size_t index) const {
  const Line& line = lines_[index];
  const std::lock_guard lock(mutex_);
  if (!line.record) line.record = std::make_unique<const ModuleRecord>(TRY(parse(line)));
  return line.record.get();
}

uint64_t ModuleTable::hash_of_code_at(size_t index) const {
  return std::hash<std::string_view>()(lines_[index].code.view());
}

void ModuleTable::index_code() const {
  std::call_once(code_indexed_, [this] {
    by_code_.clear();
    for (size_t index = 0; index < lines_.size(); ++index) {
      for (const Text* text : {&lines_[index].code, &lines_[index].sources})
        for_each_code_start(text->view(),
                            [&](uint64_t code) { by_code_.emplace_back(code, index); });
    }
    std::ranges::sort(by_code_);
    by_code_.erase(std::unique(by_code_.begin(), by_code_.end()), by_code_.end());
    by_code_.shrink_to_fit();
  });
}

std::vector<size_t> ModuleTable::candidates_for_code(const Digest& code) const {
  index_code();
  std::vector<size_t> found;
  const uint64_t start = abbreviate(code);
  // Clang 14, which builds the fuzzers, cannot compile what std::ranges::equal_range returns.
  auto entry = std::ranges::lower_bound(by_code_, std::pair<uint64_t, size_t>(start, 0));
  for (; entry != by_code_.end() && entry->first == start; ++entry) found.push_back(entry->second);
  return found;
}

ModuleTable::Builder::Builder(ModuleTable& table, std::span<const ModuleTable* const> others)
    : table_(table) {
  for (const ModuleTable* other : others) others_.push_back({other});
}

Status ModuleTable::Builder::add(const Digest& digest, std::string_view line) {
  std::vector<Line>& lines = table_.lines_;
  if (!lines.empty() && digest <= lines.back().digest)
    return fail("the modules are not sorted by digest");
  const size_t cut = std::min(line.rfind(kSourcesField), line.size());
  lines.push_back({digest, code_of(digest, line.substr(0, cut)), sources_of(line.substr(cut))});
  return Ok{};
}

ModuleTable::Text ModuleTable::Builder::copy_of(std::string_view text) {
  if (!block_ || block_->size() + text.size() > block_->capacity()) {
    block_ = std::make_shared<std::string>();
    block_->reserve(std::max(kBlockSize, text.size()));
  }
  const size_t start = block_->size();
  block_->append(text);
  return {{block_, block_->data() + start}, text.size()};
}

ModuleTable::Text ModuleTable::Builder::code_of(const Digest& digest, std::string_view text) {
  for (Cursor& other : others_) {
    const std::vector<Line>& lines = other.table->lines_;
    while (other.index < lines.size() && lines[other.index].digest < digest) ++other.index;
    if (other.index < lines.size() && lines[other.index].code.view() == text)
      return lines[other.index].code;
  }
  return copy_of(text);
}

ModuleTable::Text ModuleTable::Builder::sources_of(std::string_view text) {
  if (const auto known = sources_.find(text); known != sources_.end()) return known->second;
  const Text copy = copy_of(text);
  return sources_[copy.view()] = copy;
}

}  // namespace cuwarden

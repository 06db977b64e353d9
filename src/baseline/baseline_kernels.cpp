#include "baseline/baseline_kernels.h"

namespace cuwarden {
namespace {

// Borrowing keeps a whole part alive, which a few common modules do not justify.
constexpr size_t kLeastShareBorrowed = 4;

}  // namespace

// The modules that one baseline was the first to bring, sorted by digest.
struct BaselineKernels::Part {
  struct Entry {
    Digest digest;
    uint64_t hash;  // Releases differ in what they record of one module.
    ModuleRecord record;
  };

  std::optional<size_t> find(const Digest& digest, uint64_t hash) const {
    const auto found = std::ranges::lower_bound(entries, digest, {}, &Entry::digest);
    if (found == entries.end() || found->digest != digest || found->hash != hash)
      return std::nullopt;
    return found - entries.begin();
  }

  std::deque<Entry> entries;
  KernelIndex index;
};

BaselineKernels::BaselineKernels(const BaselineFile& file) : file_(file) {
  if (const Status built = build(); !built) fault_ = built.error().message;
}

uint64_t BaselineKernels::hash_of(size_t index, std::string_view kernels_line) const {
  return file_.modules().hash_of_code_at(index) ^ std::hash<std::string_view>()(kernels_line);
}

Status BaselineKernels::build() {
  // One at a time, or two that start together would borrow nothing from each other.
  static std::mutex mutex;
  static std::vector<std::weak_ptr<const Part>> all_parts;
  const std::lock_guard lock(mutex);
  std::erase_if(all_parts, [](const auto& part) { return part.expired(); });
  const std::vector<bool> is_borrowed = TRY(borrow(all_parts));
  if (std::ranges::count(is_borrowed, false) == 0) return Ok{};

  const auto own = std::make_shared<Part>();
  JsonDocument document;
  Status read = file_.for_each_kernels_line([&](size_t index, std::string_view line) -> Status {
    if (is_borrowed[index]) return Ok{};
    ModuleRecord record = TRY(file_.whole_record(index, line, document));
    const Digest& digest = file_.modules().digest_at(index);
    own->entries.push_back(
        {digest, hash_of(index, line), {record.format, record.size, std::move(record.images)}});
    own->index.add({digest, &own->entries.back().record, std::move(record.detail)});
    return Ok{};
  });
  own->index.finish();
  parts_.push_back({own, std::vector(own->entries.size(), true)});
  all_parts.push_back(own);
  return read;
}

// Gives which of the file's modules are taken care of.
Result<std::vector<bool>> BaselineKernels::borrow(
    const std::vector<std::weak_ptr<const Part>>& parts) {
  const ModuleTable& modules = file_.modules();
  std::vector<bool> is_borrowed(modules.size());
  if (parts.empty()) return is_borrowed;
  std::vector<uint64_t> hashes;
  TRY(file_.for_each_kernels_line([&](size_t index, std::string_view line) -> Status {
    hashes.push_back(hash_of(index, line));
    return Ok{};
  }));
  for (const auto& candidate : parts) {
    Borrowed borrowed{candidate.lock()};
    if (!borrowed.part) continue;
    borrowed.is_member.resize(borrowed.part->entries.size());
    std::vector<size_t> found;
    for (size_t index = 0; index < modules.size(); ++index) {
      const auto place = is_borrowed[index]
                             ? std::nullopt
                             : borrowed.part->find(modules.digest_at(index), hashes[index]);
      if (!place) continue;
      borrowed.is_member[*place] = true;
      found.push_back(index);
    }
    if (found.empty() || kLeastShareBorrowed * found.size() < borrowed.is_member.size()) continue;
    for (const size_t index : found) is_borrowed[index] = true;
    parts_.push_back(std::move(borrowed));
  }
  return is_borrowed;
}

KernelIndex::Match BaselineKernels::best_match(const ModuleRecord& module, Among among) const {
  KernelIndex::Match best;
  for (const Borrowed& borrowed : parts_) {
    const KernelIndex::Match match = borrowed.part->index.best_match(module, [&](size_t place) {
      if (!borrowed.is_member[place] || among == Among::kAll)
        return bool{borrowed.is_member[place]};
      const ModuleRecord* record = file_.find(borrowed.part->entries[place].digest);
      return record != nullptr && record->came_from_file();
    });
    if (match.is_nearer_than(best)) best = match;
  }
  return best;
}

bool BaselineKernels::has_any_kernel_of(const ModuleRecord& module) const {
  return std::ranges::any_of(parts_, [&](const Borrowed& borrowed) {
    return borrowed.part->index.has_any_kernel_of(
        module, [&](size_t place) { return borrowed.is_member[place]; });
  });
}

const BaselineKernels& BaselineFile::kernels() const {
  std::call_once(*kernels_indexed_,
                 [this] { kernels_ = std::make_shared<const BaselineKernels>(*this); });
  return *kernels_;
}

}  // namespace cuwarden

#include "baseline/kernel_index.h"

namespace cuwarden {
namespace {

// What it shows if two modules have a key in common, from most to least.
enum class Evidence : uint8_t { kKinship, kTrivialName, kEmptyName, kTrivialCode, kTieBreak };

using Key = std::pair<uint64_t, Evidence>;

Evidence evidence_of_name(Substance substance) {
  if (substance == Substance::kSubstantial) return Evidence::kKinship;
  return substance == Substance::kTrivial ? Evidence::kTrivialName : Evidence::kEmptyName;
}

// All by which two modules can be alike. Attributes, which cover the names, only settle ties.
std::vector<Key> keys_of(const ModuleDetail& detail) {
  std::vector<Key> keys;
  // A kernel is often empty for the architectures that it was not written for.
  std::vector<Substance> most(detail.names.size(), Substance::kEmpty);
  for (const ImageDetail& image : detail.images) {
    for (const KernelRecord& kernel : image.kernels) {
      most[kernel.name] = std::max(most[kernel.name], kernel.substance);
      const bool is_substantial = kernel.substance == Substance::kSubstantial;
      keys.emplace_back(kernel.digest,
                        is_substantial ? Evidence::kKinship : Evidence::kTrivialCode);
    }
    if (!image.kernels.empty() && image.parts.attributes != 0)
      keys.emplace_back(image.parts.attributes, Evidence::kTieBreak);
  }
  for (size_t i = 0; i < most.size(); ++i)
    keys.emplace_back(std::hash<std::string>()(detail.names[i]), evidence_of_name(most[i]));
  std::sort(keys.begin(), keys.end());
  const auto is_same = [](const Key& left, const Key& right) { return left.first == right.first; };
  keys.erase(std::unique(keys.begin(), keys.end(), is_same), keys.end());
  return keys;
}

bool has_same_sorts_of_image(const ModuleRecord& left, const ModuleRecord& right) {
  return std::equal(left.images.begin(), left.images.end(), right.images.begin(),
                    right.images.end(), [](const ImageIdentity& one, const ImageIdentity& other) {
                      return one.kind == other.kind && one.arch == other.arch;
                    });
}

}  // namespace

// How many keys a module of the index shares with the one that is looked up.
struct KernelIndex::Overlap {
  size_t all = 0;
  std::array<size_t, static_cast<size_t>(Evidence::kTieBreak) + 1> by_evidence{};

  size_t count(Evidence evidence) const { return by_evidence.at(static_cast<size_t>(evidence)); }

  bool shows_kinship(const ModuleRecord& module, const IndexedModule& other) const {
    if (count(Evidence::kKinship) != 0) return true;
    const size_t names = other.detail.names.size();
    if (2 * count(Evidence::kTrivialName) + count(Evidence::kEmptyName) > names) return true;
    // Only a module of empty kernels is left. A patch to it keeps its whole outline.
    return names != 0 && module.detail.names == other.detail.names &&
           has_same_sorts_of_image(module, *other.record);
  }
};

void KernelIndex::add(IndexedModule module) {
  for (const auto& [key, evidence] : keys_of(module.detail)) {
    holders_.emplace_back(key, static_cast<uint32_t>(modules_.size()));
  }
  modules_.push_back(std::move(module));
}

void KernelIndex::finish() {
  std::sort(holders_.begin(), holders_.end());
  holders_.shrink_to_fit();
}

std::unordered_map<uint32_t, KernelIndex::Overlap> KernelIndex::overlaps_with(
    const ModuleRecord& module) const {
  std::unordered_map<uint32_t, Overlap> overlaps;
  for (const auto& [key, evidence] : keys_of(module.detail)) {
    for (auto holder = std::lower_bound(holders_.begin(), holders_.end(), std::pair(key, 0U));
         holder != holders_.end() && holder->first == key; ++holder) {
      Overlap& overlap = overlaps[holder->second];
      ++overlap.all;
      ++overlap.by_evidence.at(static_cast<size_t>(evidence));
    }
  }
  return overlaps;
}

bool KernelIndex::has_any_kernel_of(const ModuleRecord& module, const Filter& counts) const {
  return std::ranges::any_of(overlaps_with(module),
                             [&](const auto& overlap) { return counts(overlap.first); });
}

const IndexedModule* KernelIndex::nearest(const ModuleRecord& module) const {
  return best_match(module, [](size_t) { return true; }).module;
}

KernelIndex::Match KernelIndex::best_match(const ModuleRecord& module, const Filter& counts) const {
  std::map<std::string_view, std::set<std::string_view>> archs_by_kind;
  for (const ImageIdentity& image : module.images) archs_by_kind[image.kind].insert(image.arch);

  Match best;
  for (const auto& [index, overlap] : overlaps_with(module)) {
    const IndexedModule& other = modules_[index];
    if (!overlap.shows_kinship(module, other)) continue;
    bool shares_kind = false;
    bool shares_arch = false;
    for (const ImageIdentity& image : other.record->images) {
      const auto archs = archs_by_kind.find(image.kind);
      if (archs == archs_by_kind.end()) continue;
      shares_kind = true;
      shares_arch = shares_arch || archs->second.contains(image.arch);
    }
    // Among equals, the one that has least besides.
    const auto rank =
        std::tuple(shares_kind, overlap.all, shares_arch, SIZE_MAX - other.detail.names.size(),
                   other.record->format == module.format, other.digest);
    if (const Match match{&other, rank}; match.is_nearer_than(best) && counts(index)) best = match;
  }
  return best;
}

}  // namespace cuwarden
